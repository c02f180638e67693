import pytest
import torch

from facejury_build.detectors.base import Label
from facejury_build.training.objectives import DistillationObjective, FrozenFeatures, Objective
from facejury_build.training.sampler import Batch
from support.small_networks import create_small_detector

LABELS = torch.tensor([Label.REAL, Label.MANIPULATED, Label.REAL, Label.SYNTHETIC])


@pytest.fixture(scope="module")
def teacher():
    return create_small_detector("clip").eval()


def create_batch(number):
    return Batch(number, torch.randint(256, (4, 64, 64, 3), generator=torch.Generator().manual_seed(number)), LABELS)


@pytest.mark.parametrize(("focus", "is_affected"), [(None, True), (Label.SYNTHETIC, True), (Label.MANIPULATED, False)])
def test_synthetic_fake_affects_the_loss_unless_the_focus_is_manipulated(focus, is_affected):
    objective, batch = Objective(create_small_detector("dct").eval(), focus), create_batch(0)
    loss = objective(batch)
    batch.crops[3] //= 8
    assert (objective(batch) != loss) == is_affected


def test_frozen_features_are_read_back_from_the_directory(teacher, tmp_path):
    expected = FrozenFeatures(teacher, tmp_path)(create_batch(0))
    assert torch.equal(FrozenFeatures(None, tmp_path)(create_batch(0)), expected)


def test_frozen_features_follow_the_batch_number(teacher):
    features = FrozenFeatures(teacher, None)
    assert not torch.equal(features(create_batch(0)), features(create_batch(1)))


@pytest.mark.parametrize(("teacher_bias", "expected_sign"), [(20.0, -1), (-20.0, 1)])
def test_distillation_moves_the_student_toward_the_teacher(teacher, teacher_bias, expected_sign):
    student = create_small_detector("mobile")
    torch.nn.init.constant_(teacher.heads[-1].bias, teacher_bias)
    DistillationObjective(student, None, teacher, FrozenFeatures(teacher, None), 64)(create_batch(0)).backward()
    assert expected_sign * student.fc.bias.grad.item() > 0.1


def test_distillation_does_not_train_the_teacher(teacher):
    objective = DistillationObjective(create_small_detector("mobile"), None, teacher, FrozenFeatures(teacher, None), 64)
    assert set(objective.parameters()).isdisjoint(teacher.parameters())
