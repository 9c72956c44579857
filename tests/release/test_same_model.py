"""A model is known by what it is, whatever it was made from."""

import shutil

import pytest

from opship.bundle import Provenance
from opship.export.bundler import seal
from opship.release.deployment import deploy
from tests.release.toys import SERVING, factor_served


@pytest.fixture
def deployed(target, tmp_path):
    def run(bundle):
        return deploy(target, SERVING, tmp_path, bundle=str(bundle.path), bundle_digest=bundle.digest)[0]

    return run


def from_other_inputs(bundle, folder):
    manifest = bundle.manifest.model_copy(update={"provenance": Provenance(inputs_digest="a new comment")})
    return seal(shutil.copytree(bundle.path, folder / "again"), manifest)


def test_the_live_model_from_other_inputs_is_unchanged(deployed, bundles, tmp_path):
    deployed(bundles[2])
    report = deployed(from_other_inputs(bundles[2], tmp_path))
    assert (report.status, report.version) == ("unchanged", "1")


def test_a_withdrawn_model_from_other_inputs_stays_withdrawn(deployed, target, bundles, tmp_path):
    assert [deployed(bundles[factor]).status for factor in (2, 3)] == ["released"] * 2
    target.rollback()
    report = deployed(from_other_inputs(bundles[3], tmp_path))
    assert (report.status, factor_served(target)) == ("rejected", 2)
    assert "the same model as version 2" in report.reason
