"""Makes callers' headers, and reads the spans that a collector has received."""

import secrets


def traceparent(flags="01"):
    return f"00-{secrets.token_hex(16)}-{secrets.token_hex(8)}-{flags}"


def attributes(message):
    pairs = ((each.key, each.value) for each in message.attributes)
    return {key: getattr(value, value.WhichOneof("value")) for key, value in pairs}


def children(spans, parent_id):
    own = (span for span in spans if span.parent_span_id == parent_id)
    return sorted(own, key=lambda span: (span.start_time_unix_nano, span.end_time_unix_nano))


def outline(spans, parent):
    """Gives the names under a span in their order, and checks that each lies within it."""
    names = []
    for span in children(spans, parent.span_id):
        assert span.trace_id == parent.trace_id
        assert parent.start_time_unix_nano <= span.start_time_unix_nano
        assert span.start_time_unix_nano <= span.end_time_unix_nano <= parent.end_time_unix_nano
        inner = outline(spans, span)
        names.append(f"{span.name}({inner})" if inner else span.name)
    return ", ".join(names)
