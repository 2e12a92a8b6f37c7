from django import template

from ykconsole.changes import formatting
from ykconsole.common.html import format_count

register = template.Library()

register.filter(format_count)
register.filter(formatting.cpu_change)
register.filter(formatting.memory_change)
register.filter(formatting.cpu_span)
register.filter(formatting.memory_span)
register.filter(formatting.other_span_lines)
