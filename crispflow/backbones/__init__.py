"""Encoders that edge networks share, and their pretrained weights."""
