"""The signature of a step's error, which several kinds of finding use."""

from hoptrace_analysis.dialects import otel
from hoptrace_analysis.model import Role, Step
from hoptrace_analysis.text.error_templates import error_template
from hoptrace_analysis.text.variables import mask_ids


def error_signature(step: Step) -> str:
    """The error's template, and the tool that raised it, if one did."""
    error = step.error or ""
    # A step keeps only the start of a long error, and where that ends depends on the values in it.
    whole = otel.whole_error(step.span)
    template = error_template(whole if whole.startswith(error) else error)
    is_tool = step.role is Role.TOOL and step.label
    return f"{template} (in {mask_ids(step.label or '')})" if is_tool else template
