"""The admin's pages without a browser. A form sends back what a browser would."""

import re
from html import unescape
from html.parser import HTMLParser

from django.urls import reverse


class Page(HTMLParser):
    def __init__(self, client, reply):
        super().__init__()
        assert reply.status_code == 200, reply.text
        self._client, self.url, self.html = client, reply.url, reply.text
        self.forms, self.boxes = [], {}
        self._open = None  # the name of the select or textarea that is being read
        self.feed(reply.text)
        content = reply.text.partition("<main")[2]
        self.text = " ".join(unescape(re.sub(r"<[^>]*>", " ", content)).split())

    @classmethod
    def open(cls, client, url):
        return cls(client, client.get(url, follow_redirects=True))

    @classmethod
    def of(cls, client, record, view="change", query=""):
        name = f"admin:{record._meta.app_label}_{record._meta.model_name}_{view}"
        return cls.open(client, reverse(name, args=[record.pk]) + query)

    @property
    def values(self):
        """Those of the last form, which is the page's main one."""
        return self.forms[-1][1]

    def post(self, form=-1, files=None, follow_redirects=False, **edits):
        action, values = self.forms[form]
        url, data = action or self.url, values | edits
        return self._client.post(url, data=data, files=files, follow_redirects=follow_redirects)

    def submit(self, form=-1, files=None, **edits):
        return Page(self._client, self.post(form, files, follow_redirects=True, **edits))

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name, kind = given.get("name"), given.get("type")
        if tag == "form":
            self.forms.append((given.get("action"), {}))
        elif tag == "input" and kind == "checkbox":
            self.boxes.setdefault(name, []).append(given.get("value", "on"))
            if "checked" in given:
                self.values.setdefault(name, []).append(given.get("value", "on"))
        elif tag == "input" and name and kind not in ("submit", "file", "radio"):
            self.values[name] = given.get("value", "")
        elif tag == "select" and "multiple" in given:
            self._open, self.values[name] = name, []
        elif tag in ("select", "textarea"):
            self._open = name
        elif tag == "option" and self._open:
            if isinstance(self.values.get(self._open), list):
                self.values[self._open] += [given["value"]] if "selected" in given else []
            elif "selected" in given or self._open not in self.values:
                self.values[self._open] = given["value"]

    def handle_data(self, text):
        if self._open and self.lasttag == "textarea":
            self.values[self._open] = re.sub("\r?\n", "\r\n", text.removeprefix("\n"))

    def handle_endtag(self, tag):
        if tag in ("select", "textarea"):
            self._open = None
