"""The form for importing a file into the draft."""

import codecs
from collections.abc import Iterable

from django import forms

from ykconsole.engine.problems import Problem
from ykconsole.policy.forms.base import FormSection, PartForm

MAX_PROBLEMS_SHOWN = 50


class ImportForm(PartForm):
    def sections(self) -> list[FormSection]:
        textarea = forms.Textarea(attrs={"rows": 14, "spellcheck": "false", "class": "font-monospace"})
        fields = {
            "file": forms.FileField(label="Upload a file", required=False),
            "text": forms.CharField(label="Or paste one", required=False, strip=False, widget=textarea),
        }
        return [FormSection("", fields)]

    def clean(self) -> None:
        if not self.errors and bool(self.cleaned_data["file"]) == bool(self.cleaned_data["text"].strip()):
            raise forms.ValidationError("Either choose a file or paste one.")

    def sources(self) -> list[tuple[str, bytes]]:
        upload = self.cleaned_data["file"]
        return [(upload.name, upload.read()) if upload else ("", self.cleaned_data["text"].encode())]

    def show_conflict(self) -> None:
        """A page cannot fill in a file field, so the chosen file comes back as pasted text."""
        super().show_conflict()
        if self.cleaned_data["file"]:
            [(name, content)] = self.sources()
            encoding = (
                "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
            )
            self.data["text"] = content.decode(encoding, errors="replace")  # type: ignore[index]
            self["text"].help_text = f"This is the content of {name}."

    def add_problems(self, problems: Iterable[Problem]) -> None:
        messages = [str(problem) for problem in problems]
        if len(messages) > MAX_PROBLEMS_SHOWN:
            messages[MAX_PROBLEMS_SHOWN:] = [f"and {len(messages) - MAX_PROBLEMS_SHOWN:,} more"]
        self.add_error("file" if self.cleaned_data["file"] else "text", forms.ValidationError(messages))
