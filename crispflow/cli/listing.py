"""``crispflow list``."""


def list_models() -> None:
    """List the detectors and the presets, with the terms of their weights."""
    import crispflow as cf

    models, terms = cf.list_models(), dict[str, str]()
    print("Detectors")
    for name, entry in models["detectors"].items():
        print(f"  {name:12}{entry['summary']:52}{entry['terms']}")
    print("\nPresets, and the weights that they use besides the detector's")
    for job, presets in models["presets"].items():
        for name, cards in presets.items():
            print(f"  {job + ' ' + name:22}{', '.join(card['name'] for card in cards) or 'none'}")
            terms |= {card["name"]: card["terms"] for card in cards}
    print("\nThose weights")
    for name, own in sorted(terms.items()):
        print(f"  {name:28}{own}")
