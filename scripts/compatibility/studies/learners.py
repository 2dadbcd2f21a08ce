"""A stack of the built-in learners, encoders and features that no recipe uses."""

import stacking as s


def recipe():
    trees = s.LightGBM(patience=3, n_estimators=10, num_leaves=4, feature_fraction=0.7)
    learners = [
        s.Seeds(trees, 2),
        s.Bagged(trees, 2),
        s.Balanced(trees),
        s.Forest(3, leaf=50),
        s.XGBoost(patience=2, n_estimators=5, max_depth=2),
        s.Penalised(steps=4, choose="bic"),
    ]
    encoders = [s.TargetEncode(), s.NearZeroVariance(), s.Stepwise(0.1)]
    steps = [
        s.Stage("searched", "y", [trees], prepare=[s.Search()]),
        s.Stage("encoded", "y", learners, uses=["searched"], prepare=encoders),
    ]
    features = [s.Lookup("local", by=["region"], group="id")]
    return s.Stack(steps, ["y"], s.Folds(3), features=features, id="id")
