import numpy as np
import pytest
import torch
from plyfile import PlyData
from scenes import random_camera, random_similarity, random_splats

from ugs_nerfstudio.errors import UserError
from ugs_nerfstudio.geometry import harmonics
from ugs_nerfstudio.splats.ply import PlyFile, write_ply


def some_splats(seed=0, **options):
    rng = np.random.default_rng(seed)
    splats = random_splats(rng, random_camera(rng), **options)
    splats.quaternions.copy_(torch.nn.functional.normalize(splats.quaternions))
    return splats


def test_harmonics_are_orthonormal():
    heights, weights = np.polynomial.legendre.leggauss(8)
    angles = np.arange(16) * np.pi / 8
    z, angle = (grid.ravel() for grid in np.meshgrid(heights, angles))
    basis = np.array(harmonics.basis(np.sqrt(1 - z**2) * np.cos(angle), np.sqrt(1 - z**2) * np.sin(angle), z))
    np.testing.assert_allclose(basis * np.tile(weights, 16) @ basis.T * np.pi / 8, np.eye(16), atol=1e-12)


def test_harmonics_have_the_order_and_signs_that_gsplat_uses():
    from gsplat.cuda._torch_impl import _eval_sh_bases_fast

    directions = torch.nn.functional.normalize(torch.randn(50, 3, generator=torch.Generator().manual_seed(0)))
    torch.testing.assert_close(
        torch.stack(harmonics.basis(*directions.T), 1), _eval_sh_bases_fast(16, directions)
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_change_of_frame_is_undone_by_its_inverse(seed):
    splats, change = some_splats(seed), random_similarity(np.random.default_rng(seed))
    back = splats.moved(change).moved(change.inverse())
    for name in ("means", "sh", "log_scales"):
        torch.testing.assert_close(getattr(back, name), getattr(splats, name), atol=1e-5, rtol=1e-5)
    torch.testing.assert_close(back.axes(), splats.axes(), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("count", [0, 1, 40])
@pytest.mark.parametrize("degree", range(4))
def test_a_ply_written_in_parts_reads_back_whole(tmp_path, degree, count):
    splats = some_splats(degree=degree, count=count)
    write_ply(tmp_path / "a.ply", [splats[:7], splats[7:]], count, degree)
    file = PlyFile(tmp_path / "a.ply")
    torch.testing.assert_close(file.read().rows, splats.rows)
    assert [len(part) for part in file.parts(16)] == {0: [], 1: [1], 40: [16, 16, 8]}[count]


def test_another_reader_finds_the_usual_ply_layout(tmp_path):
    splats = some_splats(degree=2)
    write_ply(tmp_path / "a.ply", [splats], len(splats), 2)
    rows = PlyData.read(tmp_path / "a.ply")["vertex"]
    expected = {
        "y": splats.means[:, 1],
        "f_dc_2": splats.sh[:, 0, 2],
        "f_rest_1": splats.sh[:, 2, 0],
        "f_rest_8": splats.sh[:, 1, 1],
        "opacity": splats.opacity_logits,
        "scale_2": splats.log_scales[:, 2],
        "rot_0": splats.quaternions[:, 0],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(rows[name], values, atol=1e-6)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-68], "cut short"),
        (lambda data: data[:30], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: data.replace(b"format 1\n", b"format 2\n"), "format version 2"),
    ],
)
def test_a_damaged_or_newer_ply_is_refused(tmp_path, damage, message):
    path = tmp_path / "a.ply"
    write_ply(path, [some_splats(degree=0)], 150, 0)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UserError, match=message):
        PlyFile(path)


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def failing():
        yield some_splats()
        raise OSError("disk full")

    (tmp_path / "a.ply").write_text("earlier")
    with pytest.raises(OSError, match="disk full"):
        write_ply(tmp_path / "a.ply", failing(), 300, 3)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
