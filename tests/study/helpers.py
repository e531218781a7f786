import tunekit


def create_study_with_values(*values, **options):
    study = tunekit.create_study(**options)
    for value in values:
        study.tell(study.ask(), value)
    return study
