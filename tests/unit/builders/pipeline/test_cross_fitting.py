from pathlib import Path

from facejury.audit.dataset import Sample
from facejury_build.pipeline.cross_fitting import partition_sources


def create_samples(source_count):
    """One real sample and one fake in each of `source_count` sources of each of two families."""
    sources = [(f"{family}{index}", family) for index in range(source_count) for family in ("gan", "swap")]
    return [Sample(Path(), is_fake, source, family) for source, family in sources for is_fake in (False, True)]


def test_each_fold_has_one_source_of_each_family():
    assert partition_sources(create_samples(3), 3) == [{f"gan{index}", f"swap{index}"} for index in range(3)]


def test_too_few_sources_give_no_folds():
    assert partition_sources(create_samples(2), 3) is None
