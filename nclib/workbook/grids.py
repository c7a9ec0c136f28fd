"""What a fine-tuning's grid search has found."""

import pandas as pd

from nclib.params import Finetune
from nclib.workbook.stage import Stage


def choice_of(stage: Stage) -> Stage | None:
    """Return the stage that chooses this one's learning rate and weight decay, if there is a grid."""
    return next((need for need in stage.needs if need.grid == "choice"), None)


def best_trial(choice: Stage) -> Stage:
    """Return the trial with the best dev AUC, which also chose among each trial's checkpoints."""
    return max(choice.needs, key=lambda trial: trial.facts["dev_auc"])


def schedule(stage: Stage) -> Finetune:
    """Return the schedule that a fine-tuning trains under: its own, or that of its grid's best trial."""
    choice = choice_of(stage)
    training = (best_trial(choice) if choice else stage).training
    assert training
    return training.schedule


def table(choice: Stage) -> pd.DataFrame:
    rows = pd.DataFrame({key: trial.settings[key] for key in Finetune.SEARCHED} for trial in choice.needs)
    best = best_trial(choice)
    rows["dev_auc"] = [trial.facts["dev_auc"] for trial in choice.needs]
    rows["chosen"] = [trial is best for trial in choice.needs]
    return rows
