"""From points to cells. A decoder needs none of this."""
