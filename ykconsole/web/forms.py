"""The form page, which shows a refusal beside what was typed."""

import re
from collections.abc import Iterable
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.forms import BaseForm, Form
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.generic import FormView

from ykconsole.engine.problems import Invalid, Problem
from ykconsole.web.errors import Refusal


def add_problems(form: BaseForm, problems: Iterable[Problem]) -> None:
    """Mark the field that a step of the path names, in camelCase or snake_case; else the whole form."""
    fields = {name.replace("_", "").lower(): name for name in form.fields}
    for problem in problems:
        steps = re.findall(r"[a-z0-9]+", problem.path.replace("_", "").lower())
        field = next((fields[step] for step in reversed(steps) if step in fields), None)
        form.add_error(field, problem.message if field else str(problem))


class FormPage(FormView):  # type: ignore[type-arg]
    """With no `form_class` it asks for a confirmation."""

    http_method_names = ["get", "head", "post"]
    template_name = "web/form.html"
    form_class: Any = Form
    title = ""
    intro = ""
    submit_label = "Save"
    dangerous = False

    def save(self, form: Any) -> str | HttpResponse:
        """Make the change. Return a message to show at `success_url`, or a response."""
        raise NotImplementedError

    def form_valid(self, form: BaseForm) -> HttpResponse:
        try:
            result = self.save(form)
        except Invalid as error:
            add_problems(form, error.problems)
        except (Refusal, PermissionDenied) as error:
            form.add_error(None, str(error))
        else:
            if not isinstance(result, str):
                return result
            messages.success(self.request, result)
            return redirect(self.get_success_url())
        return self.form_invalid(form)
