"""Recovering the motion of what patches cannot match: limbs that turn, deform or blur."""
