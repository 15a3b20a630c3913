"""Decoding any supported photo, in a file or in memory, to upright 8-bit RGB."""

import io
import os
import re
import struct
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from samewise.core.arrays import as_array
from samewise.core.errors import SamewiseError, require
from samewise.photos.colours import PilImage, eight_bit_grey, in_srgb
from samewise.photos.forms import is_array, is_path, is_pil_image
from samewise.photos.opencv import opencv
from samewise.photos.pixels import Pixels, size_of
from samewise.photos.recipe_versions import TRUE_COLOURS_VERSION

MAX_PIXELS = 80_000_000
"""A larger photo is skipped. The limit bounds the memory of each thread, since a photo this large takes 240 MB in RGB.
It is a judgement: a higher one would admit larger panoramas, and larger decompression bombs."""

_TOO_LARGE = f"it is over the limit of {MAX_PIXELS // 10**6} megapixels; shrink it"

_EXCLUDED_FORMATS = {"EPS", "IPTC", "WMF", "BUFR", "GRIB", "HDF5", "MPEG", "FLI"}
"""The formats that Pillow recognises, but that are never decoded.

EPS starts Ghostscript, IPTC may wrap EPS, and WMF is drawn by Windows. The others hold data or video.
"""

_HEIC_SIGNATURE = re.compile(rb".{4}ftyp(he[iv][cxms]|m[is]f1(?!.*avi[fs]))", re.DOTALL)
"""A file-type box that names a brand of HEIC, or a generic brand with no brand of AVIF after it."""
_HEIC_SIGNATURE_BYTES = 32

_ORIENTATION_TAG = 0x0112
_TRANSPOSE_TO_UPRIGHT = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
"""For each EXIF orientation, the member of Pillow's `Transpose` that undoes it."""


class UnusablePhoto(SamewiseError):
    """One photo cannot become a vector. The message gives the reason alone, without the file's name."""


def read_photo(photo: Any, min_side: int | None = None, *, version: int = TRUE_COLOURS_VERSION) -> Pixels:
    """Decode a photo. Of several frames or pages, the first is taken.

    Parameters
    ----------
    photo : path, bytes, PIL image or array
        The photo. It is not changed.
    min_side : int, optional
        If given, a JPEG may be decoded at a reduced size, of at least so many pixels a side. That is quicker.
    version : int
        The version of the recipe whose way of decoding is followed.

    Returns
    -------
    ndarray of uint8, shape (height, width, 3)
        The upright photo in RGB.

    Raises
    ------
    UnusablePhoto
        If the photo is missing, damaged, too large, or in a form that is not supported.
    """
    pillow = require("PIL.Image", "images")
    if is_path(photo) and not os.path.isfile(photo):
        raise UnusablePhoto("there is no such file")
    try:
        return _decode(photo, min_side, version)
    except UnusablePhoto:
        raise
    except (pillow.DecompressionBombError, pillow.DecompressionBombWarning) as error:
        raise UnusablePhoto(_TOO_LARGE) from error
    except pillow.UnidentifiedImageError as error:
        raise UnusablePhoto("it is not a JPEG, PNG or other image that Pillow decodes") from error
    except Exception as error:  # On a damaged file, Pillow's decoders raise many kinds of error, even SyntaxError.
        cause = getattr(error, "strerror", None) or error
        raise UnusablePhoto(f"it cannot be read: {cause}") from error


def pixels_to_decode(photo: bytes) -> int:
    """Return how many pixels `read_photo` would decode, from the header alone. That is 0 if it would refuse."""
    pillow = require("PIL.Image", "images")
    file = io.BytesIO(photo)
    try:
        with pillow.open(file, formats=_formats_to_try(file)) as image:
            _check_size(*image.size)
            return image.width * image.height
    except Exception:  # `read_photo` says what is wrong with it.
        return 0


def decodable_suffixes() -> set[str]:
    """Return the extensions of the formats that are decoded, each with its dot."""
    formats = _photo_formats()
    format_of_suffix = require("PIL.Image", "images").registered_extensions()
    return {suffix for suffix, name in format_of_suffix.items() if name in formats}


def _decode(photo: Any, min_side: int | None, version: int) -> Pixels:
    """Do the work of `read_photo`, and let the decoders' own errors through."""
    if is_array(photo):
        return _array_as_rgb(as_array(photo))
    if is_pil_image(photo):
        _check_size(*photo.size)
        return _image_as_rgb(photo, version)

    pillow = require("PIL.Image", "images")
    with _open_binary(photo) as file, pillow.open(file, formats=_formats_to_try(file)) as image:
        _check_size(*image.size)
        if min_side:
            image.draft(None, (min_side, min_side))
        return _image_as_rgb(image, version)


def _open_binary(photo: Any) -> BinaryIO:
    """Open a path or bytes as a file."""
    if is_path(photo):
        return open(photo, "rb")
    return io.BytesIO(photo)


def _formats_to_try(file: BinaryIO) -> tuple[str, ...]:
    """Return the decoders to try. That of HEIC is a plugin, which is loaded only for a file that needs it."""
    if _HEIC_SIGNATURE.match(file.read(_HEIC_SIGNATURE_BYTES)):
        require("pillow_heif", "heic").register_heif_opener()
        return ("HEIF",)
    return _photo_formats()


def _photo_formats() -> tuple[str, ...]:
    """Return Pillow's names for the formats that are decoded.

    JPEG comes first, since the few formats that have no signature must parse a file to turn it down.
    """
    pillow = require("PIL.Image", "images")
    pillow.init()
    allowed = [name for name in pillow.ID if name not in _EXCLUDED_FORMATS]
    return ("JPEG", *allowed)


def _check_size(width: int, height: int) -> None:
    """Raise `UnusablePhoto` if a photo has too many pixels."""
    if width * height > MAX_PIXELS:
        raise UnusablePhoto(_TOO_LARGE)


def _array_as_rgb(array: NDArray[Any]) -> Pixels:
    """Convert an array of grey, RGB or RGBA pixels to contiguous RGB."""
    _check_array(array)
    channel_shape = array.shape[2:]
    if channel_shape == (3,):
        return _contiguous_rgb(array)
    if channel_shape == (1,):
        array = array[..., 0]
    image = require("PIL.Image", "images").fromarray(array)
    return _image_as_rgb(image, TRUE_COLOURS_VERSION)


def _check_array(array: NDArray[Any]) -> None:
    """Raise `UnusablePhoto` unless an array is an 8-bit image that has its colours last."""
    has_colours_last = array.ndim == 3 and array.shape[2] in (1, 3, 4)
    if array.ndim != 2 and not has_colours_last:
        raise UnusablePhoto(f"its shape is {array.shape}, not (height, width, 3); put the colours last, or give a list")
    if array.dtype != np.uint8:
        raise UnusablePhoto(f"its pixels are {array.dtype}, whose range is unknown; give them as uint8, from 0 to 255")
    _check_size(*size_of(array))


def _contiguous_rgb(rgb: Pixels) -> Pixels:
    """Return RGB pixels in C order, with no copy if they are so already."""
    bgr = rgb[..., ::-1]
    if rgb.size > 0 and bgr.flags.c_contiguous:
        # This is a view of a camera's BGR frame. NumPy would copy it byte by byte, and OpenCV is quicker.
        cv2 = opencv()
        return cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)
    return np.ascontiguousarray(rgb)


def _image_as_rgb(stored: PilImage, version: int) -> Pixels:
    """Convert a PIL image to upright, opaque RGB. The image is not changed, as it may be the caller's."""
    stored.load()  # This turns a TIFF upright, and drops its orientation tag.
    image = stored
    if image.mode.startswith(("I", "F")):
        image = _deep_grey_as_eight_bit(image, version)
    elif image.has_transparency_data:
        image = _on_white(image)
    if version >= TRUE_COLOURS_VERSION:
        image = in_srgb(image, stored.info.get("icc_profile"))
    image = _upright(image, _orientation(stored))
    if image.mode != "RGB":
        image = image.convert("RGB")
    return np.asarray(image)


def _deep_grey_as_eight_bit(image: PilImage, version: int) -> PilImage:
    """Scale a grey image of over 8 bits. Pillow's own conversion would clip its values at 255."""
    values = np.asarray(image)
    if image.mode == "F" or values.min() < 0 or values.max() > np.iinfo(np.uint16).max:
        raise UnusablePhoto("its pixels are not 8- or 16-bit whole numbers; convert it")
    pillow = require("PIL.Image", "images")
    if version >= TRUE_COLOURS_VERSION:
        return pillow.fromarray(eight_bit_grey(values, image))
    high_bytes = (values >> 8).astype(np.uint8)
    return pillow.fromarray(high_bytes)


def _on_white(image: PilImage) -> PilImage:
    """Lay an image that has transparent parts on a white background."""
    pillow = require("PIL.Image", "images")
    background = pillow.new("RGBA", image.size, "white")
    return pillow.alpha_composite(background, image.convert("RGBA"))


def _orientation(image: PilImage) -> Any:
    """Return the value of an image's EXIF orientation tag, or None if it has none that can be read."""
    try:
        return image.getexif().get(_ORIENTATION_TAG)
    except (SyntaxError, ValueError, struct.error):
        return None  # Viewers, too, show a photo with damaged EXIF as it is stored.


def _upright(image: PilImage, orientation: Any) -> PilImage:
    """Undo an EXIF orientation.

    Pillow's `exif_transpose` is not used, because it writes every tag anew and fails on one of the wrong type.
    """
    transpose = _TRANSPOSE_TO_UPRIGHT.get(orientation)
    if transpose is None:
        return image
    pillow = require("PIL.Image", "images")
    return image.transpose(pillow.Transpose[transpose])
