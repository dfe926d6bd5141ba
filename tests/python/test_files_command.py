"""The command on files as NumPy and Pillow save them, and on files that are not what they should be."""

import io
import json
import pickle
import struct
import tarfile
import zipfile
import zlib

import numpy as np
import pytest
from commands import command, read_as, report, save_identity
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageOps

f32 = np.float32
X = np.arange(24).reshape(2, 3, 4) - 5


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("ends", "<>")
@pytest.mark.parametrize(("stored", "taken"), [("f4", "f4"), ("f8", "f2"), ("i8", "i1"), ("i2", "i8")])
def test_npy_files_of_every_form(tmp_path, version, order, ends, stored, taken):
    y, notes = read_as(tmp_path, npy(X.astype(ends + stored, order), version), taken, [None, 3, 4])
    assert_array_equal(y, X.astype(taken), strict=True)
    assert ("converted from" in notes) == (stored != taken)


def test_any_byte_but_zero_is_true(tmp_path):
    y, _ = read_as(tmp_path, npy(np.uint8([0, 1, 2, 255]).view(bool)), bool, [4])
    assert y.view(np.uint8).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize(
    ("array", "dtype", "words"),
    [
        (np.int64([0, 2**31]), np.int32, "2147483648 at position 1 does not fit in i32"),
        (np.int64([-1]), np.uint64, "-1 at position 0 does not fit in u64"),
        (np.uint64([2**63]), np.int64, "does not fit in i64"),
        (np.int64([1, 2]), bool, "2 at position 1 does not fit in bool"),
        (np.float64([1e5]), np.float16, "100000 at position 0 does not fit in f16"),
        (np.float64([1]), np.int64, "takes i64, but the file holds f64"),
        (np.complex64([1]), f32, '"<c8"'),
        (np.array(["a"]), f32, '"<U1"'),
        (np.array([{}]), f32, '"|O"'),
        (np.zeros(1, [("shape", "f4")]), f32, "records"),
    ],
)
def test_an_array_that_does_not_fit_is_refused(tmp_path, array, dtype, words):
    y, error = read_as(tmp_path, npy(array), dtype, [None])
    assert y is None and words in error


RGBA = np.random.default_rng(0).integers(0, 256, (5, 7, 4), np.uint8)


def saved(picture, kind, **options):
    file = io.BytesIO()
    picture.save(file, kind, **options)
    return file.getvalue()


def as_shown(content):
    """By Pillow: upright, and on white."""
    rgba = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGBA"), float)
    return (rgba[..., :3] - 255) * rgba[..., 3:] / 255 + 255


def check_picture(folder, content, expected, tolerance=1e-4):
    y, notes = read_as(folder, content, f32, [1, *expected.shape], "--scale", "1")
    assert y is not None, notes
    assert_allclose(y[0], expected, rtol=0, atol=tolerance)
    return notes


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [
        *[("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")],
        ("PNG", "P", {"bits": 4}),
        ("PNG", "L", {"transparency": int(Image.fromarray(RGBA).convert("L").getpixel((0, 0)))}),
        ("PNG", "RGB", {"transparency": tuple(RGBA[0, 0, :3].tolist())}),
        *[("BMP", mode, {}) for mode in ("1", "L", "P", "RGB")],
        *[("GIF", mode, {}) for mode in ("L", "P")],
        ("GIF", "L", {"transparency": int(Image.fromarray(RGBA).convert("L").getpixel((0, 0)))}),
        *[("JPEG", mode, {"subsampling": 0}) for mode in ("L", "RGB", "CMYK")],
        ("JPEG", "RGB", {"subsampling": 0, "progressive": True}),
    ],
)
def test_pictures_of_every_mode(tmp_path, kind, mode, options):
    picture = Image.fromarray(RGBA if kind == "PNG" else RGBA[..., :3])
    content = saved(picture.quantize(16) if mode == "P" else picture.convert(mode), kind, **options)
    # Two JPEG decoders may round apart.
    tolerance = 2 if kind == "JPEG" else 1e-4
    check_picture(tmp_path, content, as_shown(content), tolerance)
    check_picture(tmp_path, content, as_shown(content) @ [[0.299], [0.587], [0.114]], tolerance)


def png(width, height, depth, colour, rows):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0)
    data = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(data) + chunk(b"IEND")


def test_pictures_of_16_bits_keep_them_all(tmp_path):
    wide = np.random.default_rng(0).integers(0, 2**16, (5, 7, 4), np.uint16)
    grey = saved(Image.fromarray(wide[..., 0]), "PNG")
    check_picture(tmp_path, grey, wide[..., :1] / 257)
    assert_array_equal(read_as(tmp_path, grey, np.uint16, [5, 7, 1], "--scale", "257")[0], wide[..., :1])
    # Pillow writes no colour in 16 bits.
    expected = (wide[..., :3] / 257 - 255) * (wide[..., 3:] / 65535) + 255
    check_picture(tmp_path, png(7, 5, 16, 6, wide.astype(">u2")), expected)


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(10))
def test_pictures_are_turned_upright(tmp_path, kind, orientation):
    exif = Image.Exif()
    exif.update({0x10F: "a camera", 0x112: orientation})
    content = saved(Image.fromarray(RGBA[..., 0]), kind, exif=exif)
    notes = check_picture(tmp_path, content, as_shown(content)[..., :1], 2)
    assert ("upright" in notes) == (2 <= orientation <= 8)


def test_a_png_with_any_byte_changed_or_missing_is_refused(tmp_path):
    whole = png(2, 2, 8, 0, np.uint8([[3, 200], [7, 9]]))
    check_picture(tmp_path, whole + b"a trailer", np.array([[[3], [200]], [[7], [9]]]))
    lengths = [whole.index(kind) - 4 + i for kind in (b"IHDR", b"IDAT", b"IEND") for i in range(4)]
    # The first four bytes say that it is a PNG at all.
    for at in range(4, len(whole)):
        changed = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
        y, error = read_as(tmp_path, changed, f32, [1, 2, 2, 1])
        assert y is None and ("is damaged" in error or (at in lengths and "is cut short" in error)), at
        y, error = read_as(tmp_path, whole[:at], f32, [1, 2, 2, 1])
        assert y is None and "is cut short" in error, at


def test_of_an_animated_gif_the_first_frame_is_read(tmp_path):
    first, second = (Image.fromarray(RGBA[..., i]) for i in (0, 1))
    check_picture(tmp_path, saved(first, "GIF", save_all=True, append_images=[second]), RGBA[..., :1])


@pytest.mark.parametrize("option", [["--mean", "1"], ["--scale", "2"], ["--bgr"], ["--raw-pixels"]])
def test_an_option_for_pictures_gets_a_note_if_there_is_none(tmp_path, option):
    note = f"no input is a picture, so {option[0]} had no effect"
    pixels = RGBA[None, ..., :3]
    assert read_as(tmp_path, npy(pixels), np.uint8, pixels.shape, *option)[1] == note
    model = tmp_path / "identity.onnx"
    for line in (["run"], ["run", "-i", "1"], ["convert", "-o", tmp_path / "new.plait"]):
        assert note in report(*line, model, *option)["notes"]
    (tmp_path / "picture").write_bytes(saved(Image.fromarray(np.full((5, 7, 3), 9, np.uint8)), "PNG"))
    assert note not in report("run", model, "-i", tmp_path / "picture", *option)["notes"]


@pytest.mark.parametrize("argument", ["x=", ""])
def test_an_input_needs_a_source(tmp_path, argument):
    said = report("run", save_identity(tmp_path / "model.onnx", f32, [1]), "-i", argument)
    assert said["exit_code"] == 6 and 'gives no file or number for input "x"' in said["error"]


def test_a_count_of_one_is_singular(tmp_path):
    model = save_identity(tmp_path / "model.onnx", f32, [1])
    assert "(1 run in" in command("bench", model, "--runs", "1").stdout
    assert "(2 runs in" in command("bench", model, "--runs", "2").stdout


def resized(content, offset, layout, *sizes):
    return content[:offset] + struct.pack(layout, *sizes) + content[offset + struct.calcsize(layout) :]


def archive(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as members:
        members.writestr(name, pickle.dumps({}, 2))
    return file.getvalue()


PICTURE = Image.fromarray(RGBA[..., :3])
JPEG = saved(PICTURE, "JPEG")
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 26454\n"
PAGE = b"\n\n\n<!DOCTYPE html>\n<html><title>404</title></html>\n"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (png(16000, 16000, 8, 0, []), "cannot hold 16000x16000 pixels"),
        (resized(JPEG, JPEG.index(b"\xff\xc0") + 5, ">HH", 16000, 16000), "cannot hold 16000x16000 pixels"),
        (resized(saved(PICTURE, "BMP"), 18, "<ii", 16000, -16000), "cannot hold 16000x16000 pixels"),
        (resized(saved(PICTURE, "GIF"), 6, "<HH", 16000, 16000), "cannot hold 16000x16000 pixels"),
        (png(17000, 17000, 1, 0, []) + bytes(40000), "at most 268435456"),
        (saved(PICTURE, "TIFF"), "TIFF"),
        (saved(PICTURE, "WEBP"), "WebP"),
        (saved(PICTURE, "PPM"), "PPM picture"),
        (b"P1 # a\n\n#b\n2\t2\n0 1\n1 0\n", "PPM picture"),
        (b"P6 1 1 255\nabc", "PPM picture"),
        (b"P2\r\n# made by hand\r\n2 1\r\n255\r\n0 255\r\n", "PPM picture"),
        (archive("x.npy"), "zip archive"),
        (POINTER, "Git LFS pointer"),
        (PAGE, "web page"),
        (b"", "it is empty"),
        (RGBA.astype(f32).tobytes(), "no .npy file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_input_that_cannot_be_read_is_named(tmp_path, content, words):
    y, error = read_as(tmp_path, content, f32, [1, 3, 5, 7])
    assert y is None and words in error


def tar():
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as members:
        members.addfile(tarfile.TarInfo("sys_info"))
    return file.getvalue()


def safetensors(header_bytes):
    header = json.dumps({"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}}).ljust(header_bytes)
    return struct.pack("<Q", header_bytes) + header.encode() + bytes(4)


TORCH_MAGIC = 0x1950A86A20F9469CFC6C


@pytest.mark.parametrize(
    ("content", "code", "words"),
    [
        (POINTER, 4, "Git LFS pointer"),
        (b"\xef\xbb\xbf" + POINTER.replace(b"\n", b"\r\n"), 4, "Git LFS pointer"),
        (PAGE, 4, "web page"),
        (b'{"error": "Not Found"}', 4, "JSON"),
        (archive("model/data.pkl"), 5, "PyTorch checkpoint"),
        *[(pickle.dumps(TORCH_MAGIC, protocol), 5, "PyTorch checkpoint") for protocol in range(2, 6)],
        (tar(), 5, "PyTorch checkpoint"),
        # A length of 264 starts with the byte that an ONNX file does, and one of 640 like a pickle.
        *[(safetensors(length), 5, "safetensors") for length in (64, 264, 640)],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_model_is_named(tmp_path, content, code, words):
    (tmp_path / "model.onnx").write_bytes(content)
    for line in (["run"], ["convert", "-o", tmp_path / "model.plait"]):
        said = report(*line, tmp_path / "model.onnx")
        assert said["exit_code"] == code and words in said["error"]


@pytest.mark.parametrize("name", ["mes données", "a=b, [c] 猫", "[a,b]", " e\u0301 'x' \"y\" "])
def test_paths_may_have_spaces_and_accents(tmp_path, name):
    folder = tmp_path / name
    folder.mkdir()
    model = save_identity(folder / f"{name}.onnx", f32, [1, 2])
    (folder / name).write_bytes(npy(f32([[1, 2]])))
    (folder / f"{name}.txt").write_text("thé\ncafé\n", "utf-8")
    assert command("convert", model, "-o", f"{name}.plait", cwd=folder).returncode == 0
    files = ["--labels", f"{name}.txt", "--trace", f"{name}.json", "-o", folder, "--plugin-folder", folder]
    for source in (name, f"x={name}"):
        said = report("run", f"{name}.plait", "-i", source, *files, cwd=folder)
        assert said["outputs"][0]["top"][0][0]["label"] == "café"
    assert np.load(folder / "y.npy").tolist() == [[1, 2]]
    assert json.loads((folder / f"{name}.json").read_text())["traceEvents"]
