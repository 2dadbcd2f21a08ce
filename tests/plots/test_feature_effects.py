from stacking import plots


def test_importance_shows_the_strongest_feature_first(binary_model):
    assert plots.importance(binary_model, "p").axes[0].get_yticklabels()[0].get_text() == "a"


def test_effects_increases_with_a_positive_effect(binary_model):
    means = plots.effects(binary_model, "p", ["a"]).axes[0].lines[0].get_ydata()
    assert means[-1] > means[0] + 0.4
