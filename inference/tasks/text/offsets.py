"""Finds the characters of a text that each of its tokens stands for.

Since version 1, the tokenizers library gives only ids. So a second tokenizer, which has the first's
normaliser and a token for each byte, *spells* the text as the model saw it. Spelling each character
alone shows where each byte came from, and the tokens are then laid along those bytes. Spaces are
left out of every spelling, because tokenizers add, drop and merge them.
"""

import json
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate

import numpy as np
import tokenizers

from inference.errors import BadRequest

type Span = tuple[int, int]  # the first character, and the one after the last

METASPACE = "▁".encode()  # is how SentencePiece writes a space
WORD_END = "\U0010ffff"  # This is no character, and so is in no vocabulary of words.
MOST_REMEMBERED = 2**14  # of the characters' spellings, and of the tokens'
MOST_JOINED = 8  # A normaliser may replace so many characters as one.
# These are not marks, but Unicode's graphemes have them go with the character before.
JOINERS = "\u0e33\u0eb3\u200c\u200d\uff9e\uff9f\U0001f3fb\U0001f3fc\U0001f3fd\U0001f3fe\U0001f3ff"
BYTE_TOKENS = {f"<0x{byte:02X}>": byte for byte in range(256)}
# A byte-level vocabulary writes a visible byte as itself, and numbers the others from 256 up.
_VISIBLE = [byte for byte in range(256) if chr(byte).isprintable() and chr(byte) != " "]
_HIDDEN = sorted(set(range(256)).difference(_VISIBLE))
SHOWN_BYTES = dict(enumerate(_HIDDEN, 256))


class Locator:
    """Knows how one tokenizer writes a text. It is safe from any thread."""

    def __init__(self, tokenizer: tokenizers.CompiledTokenizer, source: str) -> None:
        """`source` is the text of its tokenizer.json."""
        self._tokenizer, self._added = tokenizer, tokenizer.added_tokens
        editable = tokenizers.Tokenizer.from_str(source)
        model = json.loads(editable.model.__getstate__())
        unknown = model.get("unk_token")
        self._unknown = tokenizer.token_to_id(unknown) if unknown else model.get("unk_id")
        self._prefix = model.get("continuing_subword_prefix") or ""
        self._suffix = model.get("end_of_word_suffix") or ""
        self._is_byte_level = bool(model.get("byte_level"))
        self._has_byte_tokens = bool(model.get("byte_fallback"))
        self._gives_up_on_words = model["type"] in ("WordPiece", "WordLevel")
        self._gives_up_on_characters = model["type"] == "BPE" and not model.get("fuse_unk")
        self._speller = _make_speller(editable, WORD_END if self._gives_up_on_words else None)
        has_metaspace = METASPACE in bytes(self._speller.encode("a b").ids)
        self._space = METASPACE if has_metaspace else b" "
        # These say, as transformers has it, whether a token's span has the space before it.
        self._trims = self._is_byte_level and _trims_offsets(json.loads(source))
        splits = getattr(editable.piece_normalizer, "whitespace_match", "") == "any_unicode"
        self._keeps_spaces = not (self._trims or splits)
        self._spell_short = lru_cache(MOST_REMEMBERED)(self._spell_within)
        self._piece = lru_cache(MOST_REMEMBERED)(self._read_piece)

    def spans(self, text: str, ids: Sequence[int]) -> list[Span]:
        """`ids` are the text's own, with no special tokens added."""
        words = self._spell_words(text)
        spelling, word_ends = b"".join(words), list(accumulate(map(len, words)))
        origins = self._origins(text, spelling)
        spans: list[Span] = []
        at = end = 0  # in the spelling, and in the text
        for number, token in enumerate(ids):
            spaces, piece = self._piece(token)
            after = ids[number + 1] if number + 1 < len(ids) else None
            if token == self._unknown and not self._is_written_out(piece, spelling, at, after):
                size = self._end_of_unknown(spelling, at, word_ends, after) - at
            else:
                # With no token for the unknown, a tokenizer skips what it does not know.
                at, size = spelling.find(piece, at), len(piece)
            if at < 0 or at + size > len(spelling):
                raise _lost()
            if size:
                start = origins[at]
                if spaces and self._keeps_spaces:
                    start = max(start - spaces, min(start, end))
                at += size
                end = origins[at - 1] + 1
            else:
                is_last = number + 1 == len(ids) or not self._piece(ids[number + 1])[0]
                following = origins[at] if at < len(origins) else len(text)
                start, end = self._span_of_spaces(text, spaces, end, following, is_last)
            spans.append((start, end))
        return spans

    def continuations(self, text: str, ids: Sequence[int], spans: Sequence[Span]) -> list[bool]:
        """Says of each token whether it goes on with a word, by the rule of transformers."""
        name_of = self._tokenizer.id_to_token
        return [
            token != self._unknown
            and (
                len(name_of(token) or "") != end - start
                if self._prefix
                else start > 0 and " " not in text[start - 1 : start + 1]
            )
            for token, (start, end) in zip(ids, spans, strict=True)
        ]

    def token(self, text: str, token: int, span: Span) -> str:
        """Returns a token as the vocabulary has it, or an unknown one as the text has it."""
        if token == self._unknown:
            return text[slice(*span)]
        return self._tokenizer.id_to_token(token) or ""

    def decode(self, text: str, ids: Sequence[int], spans: Sequence[Span]) -> str:
        """Joins tokens into words, with each unknown one as the text has it."""
        decoded = self._tokenizer.decode(ids, skip_special_tokens=False)
        if self._unknown is None or self._unknown not in ids:
            return decoded
        own = (
            text[a:b] for token, (a, b) in zip(ids, spans, strict=True) if token == self._unknown
        )
        first, *others = decoded.split(self._tokenizer.id_to_token(self._unknown))
        return first + "".join(next(own, "") + other for other in others)

    def _spell_words(self, text: str) -> list[bytes]:
        if self._gives_up_on_words:
            text = text.replace(WORD_END, chr(ord(WORD_END) - 1))
        spelling = bytes(self._speller.encode(text).ids).replace(self._space, b" ")
        if self._gives_up_on_words:
            return spelling.replace(b" ", b"").split(WORD_END.encode())
        return spelling.split(b" ")

    def _spell(self, text: str) -> bytes:
        return b"".join(self._spell_words(text))

    def _spell_within(self, text: str) -> bytes:
        """Spells a part of a text. A normaliser strips white space only at the whole's ends."""
        before, after = ("0" if each.isspace() else "" for each in (text[:1], text[-1:]))
        spelling = self._spell(before + text + after)
        return spelling.removeprefix(before.encode()).removesuffix(after.encode())

    def _read_piece(self, token: int) -> tuple[int, bytes]:
        """Returns how many spaces a token starts with, and its spelling."""
        if token in self._added:
            return 0, self._spell(self._added[token].content)
        name = self._tokenizer.id_to_token(token) or ""
        if self._has_byte_tokens and name in BYTE_TOKENS:
            piece = bytes([BYTE_TOKENS[name]])
        else:
            name = name.removeprefix(self._prefix).removesuffix(self._suffix) or name
            shown = name.translate(SHOWN_BYTES)
            piece = shown.encode("latin-1", "ignore") if self._is_byte_level else name.encode()
        piece = piece.replace(self._space, b" ")
        return len(piece) - len(piece.lstrip(b" ")), piece.replace(b" ", b"")

    def _span_of_spaces(self, text: str, count: int, start: int, end: int, is_last: bool) -> Span:
        """Places a token of spaces alone, in the gap between its neighbours' characters."""
        if start >= end or not (self._trims or self._keeps_spaces):
            # The tokenizer has put this space before a word, and gives it the first letter.
            return end, min(end + (not self._trims), len(text))
        if is_last:  # A normaliser that merges spaces keeps the last.
            start = max(start, end - count)
        end = min(start + count, end)
        return end if self._trims else start, end

    def _is_written_out(self, piece: bytes, spelling: bytes, at: int, after: int | None) -> bool:
        """Says whether the text has the unknown token's own name here.

        White space may come first, as the speller does not strip it before an added token.
        """
        found = spelling.find(piece, at, at + len(piece) + 3 * MOST_JOINED) if piece else -1
        if found <= at:
            return found == at
        return after != self._unknown and spelling[at:found].decode(errors="replace").isspace()

    def _end_of_unknown(
        self, spelling: bytes, at: int, word_ends: Sequence[int], after: int | None
    ) -> int:
        """An unknown token is a whole word, or else all of it up to the next known token."""
        end = word_ends[min(bisect_right(word_ends, at), len(word_ends) - 1)]
        if after is None:
            return end
        if after == self._unknown and self._gives_up_on_characters:
            return at + len(spelling[at : at + 4].decode(errors="ignore")[:1].encode())
        spaces, piece = self._piece(after)
        # The speller does not know that an added token ends a word.
        is_added = after in self._added and after != self._unknown
        if is_added or not (self._gives_up_on_words or spaces):
            return found if (found := spelling.find(piece, at + 1, end + len(piece))) > 0 else end
        return end

    def _origins(self, text: str, spelling: bytes) -> list[int]:
        """Returns for each byte of the spelling the place of the character that it came from."""
        parts = list(map(self._spell_short, text))
        if b"".join(parts) != spelling:
            self._join_clusters(text, parts, spelling)
        sizes = np.fromiter(map(len, parts), np.intp, len(parts))
        return np.repeat(np.arange(len(parts)), sizes).tolist()

    def _join_clusters(self, text: str, parts: list[bytes], spelling: bytes) -> None:
        """Where characters are normalised together, deals the result out to them in order."""
        bounds = [*_cluster_starts(text), len(text)]
        at = number = 0
        while number < len(bounds) - 1:
            start = bounds[number]
            for end in bounds[number + 1 : number + 1 + MOST_JOINED]:
                number += 1
                part = b"".join(parts[start:end])
                if end - start == 1 and spelling.startswith(part, at):
                    break
                # Marks may have been dropped, which the characters' own spellings would not show.
                joined = self._spell_cluster(text[start:end])
                if text[start].isspace() and not spelling.startswith(joined, at):
                    # This space has been stripped, or merged with its neighbours.
                    parts[start], start = b"", start + 1
                    part, joined = b"".join(parts[start:end]), self._spell_cluster(text[start:end])
                if spelling.startswith(joined, at):
                    if joined != part:
                        parts[start:end] = _deal(joined.decode(), end - start)
                    part = joined
                    break
            else:
                raise _lost()
            at += len(part)
        if at != len(spelling):
            raise _lost()

    def _spell_cluster(self, text: str) -> bytes:
        return (self._spell_short if len(text) <= MOST_JOINED else self._spell_within)(text)


def _deal(spelling: str, count: int) -> list[bytes]:
    """Gives each of so many places a character, and the last all that are left."""
    return [
        *(spelling[at : at + 1].encode() for at in range(count - 1)),
        spelling[count - 1 :].encode(),
    ]


def _make_speller(
    original: tokenizers.Tokenizer, word_end: str | None
) -> tokenizers.CompiledTokenizer:
    model = tokenizers.models.BPE(BYTE_TOKENS, [], byte_fallback=True, end_of_word_suffix=word_end)
    speller = tokenizers.Tokenizer(model)
    speller.normalizer, speller.piece_normalizer = original.normalizer, original.piece_normalizer
    speller.pre_tokenizer = original.pre_tokenizer
    return speller.compile()


def _trims_offsets(source: dict[str, object]) -> bool:
    """The library drops this setting when it reads the file, having no offsets to trim."""
    processor = source.get("post_processor")
    if not isinstance(processor, dict):
        return False
    return any(each.get("trim_offsets") for each in processor.get("processors", [processor]))


def _cluster_starts(text: str) -> Iterator[int]:
    """A cluster is a character with the marks that follow it."""
    marks = {each for each in set(text) if unicodedata.category(each).startswith("M")}
    marks.update(JOINERS)
    return (at for at, each in enumerate(text) if not at or each not in marks)


def _lost() -> BadRequest:
    return BadRequest("the tokenizer changes this text so much that its tokens cannot be located")
