"""Signals that let other apps take part in publishing."""

from django.dispatch import Signal

# Sent with `policy` while the draft is locked, before a revision is stored. A receiver vetoes it by raising
# `Invalid`. Every editor waits meanwhile, so receivers read the database and never the network.
publishing = Signal()

# Sent with `revision` once its transaction has committed. A receiver's failure is logged, not raised.
revision_published = Signal()

# Sent while the draft is locked, whenever unpublished edits are thrown away.
draft_discarded = Signal()

# Sent with `old` and `new` scheduler sections before the live queues are replaced without the user's consent
# to disruption. A receiver vetoes it by raising `Disruptive`.
replacing_queues = Signal()

# Sent when a form offers resources. A receiver returns the amounts that the cluster's nodes have in all.
offering_resources = Signal()
