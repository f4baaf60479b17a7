"""Yes-or-no tasks on the real TCGA features. The list was fixed before `auto` was tuned on any."""

from pathlib import Path

import pandas as pd

from pylorus.cohort.cohort import read_cohort


def yes_where(condition, column):
    return condition.map({True: "yes", False: "no"}).where(column.notna())


def above_median(column):
    values = pd.to_numeric(column)
    return yes_where(values > values.median(), values)


def one_of(*names):
    return lambda column: yes_where(column.isin(names), column)


# Each is a cohort, a column, and what makes labels of it.
TASKS = {
    "lung-subtype": ("tcga-lung", "subtype", one_of("LUSC")),
    "lung-tp53": ("tcga-lung", "tp53", one_of("mutated")),
    "lung-proliferation": ("tcga-lung", "proliferation", above_median),
    "breast-subtype": ("tcga-breast", "subtype", one_of("ILC")),
    "breast-er": ("tcga-breast", "er", one_of("positive")),
    "breast-tp53": ("tcga-breast", "tp53", one_of("mutated")),
    "breast-hrd": ("tcga-breast", "hrd", above_median),
    "stomach-ebv": ("tcga-stad", "ebv", one_of("positive")),
    "stomach-til": ("tcga-stad", "til_percent", above_median),
    "stomach-stage": ("tcga-stad", "stage", one_of("stage i", "stage ia", "stage ib")),
}


def labelled_rows(data, task):
    cohort, column, label = TASKS[task]
    rows = read_cohort(Path(data) / cohort / "cohort.csv").rows
    return rows.assign(label=label(rows[column]))
