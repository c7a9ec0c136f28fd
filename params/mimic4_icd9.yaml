# The mimic4 profile on the ICD-9 admissions. Its test patients differ, so it needs its own pretraining.
extends: mimic4
data: {lists: edin_icd9}
