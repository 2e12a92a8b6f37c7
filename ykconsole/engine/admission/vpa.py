"""Recognising the pods whose requests a VerticalPodAutoscaler sets."""

from collections.abc import Mapping

# VPA's webhook writes the first when it changes resources, and the second on every pod that it manages, even
# before it has a recommendation. It writes neither in `updateMode: Off`.
VPA_ANNOTATIONS = ("vpaUpdates", "vpaObservedContainers")


def is_sized_by_vpa(annotations: Mapping[str, str]) -> bool:
    return any(key in annotations for key in VPA_ANNOTATIONS)
