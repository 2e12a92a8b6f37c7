from django import template

from ykconsole.preview import wording

register = template.Library()

register.filter(wording.counted)
register.filter(wording.cpu_change)
register.filter(wording.memory_change)
register.filter(wording.cpu_span)
register.filter(wording.memory_span)
