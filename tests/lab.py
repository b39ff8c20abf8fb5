"""Arrays saved as labs save them, by other libraries than ours."""

import struct
from pathlib import Path

import h5py
import numpy as np
import scipy.io
import scipy.sparse
import tifffile
from PIL import Image


def matlab_7_3(path, **arrays):
    """As MATLAB's -v7.3: HDF5 behind a header, with the axes reversed."""

    def stored(values):
        pair = np.dtype([("real", float), ("imag", float)])
        return np.ascontiguousarray(values).view(pair) if values.dtype == complex else values

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            if scipy.sparse.issparse(array):
                columns, item = scipy.sparse.csc_array(array), file.create_group(name)
                item["data"], item["ir"] = stored(columns.data), columns.indices.astype("u8")
                item["jc"], item.attrs["MATLAB_sparse"] = (
                    columns.indptr.astype("u8"),
                    array.shape[0],
                )
            else:
                item = file.create_dataset(name, data=stored(np.atleast_2d(array).T))
            kind = array.dtype.name if array.dtype.kind in "iu" else "double"
            item.attrs["MATLAB_class"] = np.bytes_(kind)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def hdf5(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


def table(path, array, delimiter=",", decimal=".", unit="j", top=""):
    rows = np.reshape(array, (len(array), -1)).tolist()
    text = "\n".join(delimiter.join(format(value, ".17g") for value in row) for row in rows)
    Path(path).write_text(top + text.replace(".", decimal).replace("j", unit) + "\n")


def folder(path, frames, suffix=".png"):
    Path(path).mkdir()
    for index, frame in enumerate(frames):
        Image.fromarray(frame).save(Path(path, f"frame{index}{suffix}"))


def appended_tiff(path, frames):
    for frame in frames:
        tifffile.imwrite(path, frame, append=True)


def pillow_tiff(path, frames):
    first, *rest = map(Image.fromarray, frames)
    first.save(path, save_all=True, append_images=rest, compression="tiff_lzw")


def fits_cube(path, frames):
    from astropy.io import fits

    fits.writeto(path, frames)


def edf(path, frames):
    height, width = frames.shape[1:]
    keys = f"ByteOrder = HighByteFirst ;\nDataType = UnsignedShort ;\nDim_1 = {width} ;\n"
    keys += f"Dim_2 = {height} ;\nSize = {2 * width * height} ;\n"
    header = ("{\n" + keys).ljust(510).encode() + b"}\n"
    Path(path).write_bytes(b"".join(header + frame.astype(">u2").tobytes() for frame in frames))


def cbf(path, frame):
    from fabio.cbfimage import CbfImage

    CbfImage(frame.astype("i4")).write(str(path))


def mrc(path, frames):
    header = bytearray(1024)
    struct.pack_into("<4i", header, 0, *frames.shape[::-1], 6)
    header[208:216] = b"MAP \x44\x44\0\0"
    Path(path).write_bytes(header + frames.astype("<u2").tobytes())


def spe(path, frames):
    header = bytearray(4100)
    header[20:29], header[172:178] = b"02Jan2027", b"120000"
    sizes = frames.shape[2], 3, frames.shape[1], len(frames)
    for at, size in zip((42, 108, 656, 1446), sizes, strict=True):
        struct.pack_into("<H", header, at, size)
    Path(path).write_bytes(header + frames.astype("<u2").tobytes())


def dm3(path, frame):
    def tag(name, types, values):
        form = struct.pack(f">{1 + len(types)}i", len(types), *types)
        label = b"\x15" + struct.pack(">H", len(name)) + name
        return label + b"%%%%" + form + np.array(values, "<i4").tobytes()

    pair = 15, 0, 2, 0, 3, 0, 3
    tags = tag(b"Data", (20, 3, frame.size), frame) + tag(b"Binning", pair, (1, 1))
    tags += tag(b"Active Size (pixels)", pair, frame.shape[::-1])
    body = struct.pack(">2bi", 1, 0, 3) + tags
    Path(path).write_bytes(struct.pack(">3i", 3, len(body) + 4, 1) + body + bytes(8))


DETECTORS = {
    "y.fits": fits_cube,
    "y.edf": edf,
    "y.cbf": cbf,
    "y.mrc": mrc,
    "y.spe": spe,
    "y.dm3": dm3,
}
CONTAINERS = {
    "plain.npz": np.savez,
    "packed.npz": np.savez_compressed,
    "level5.mat": lambda path, **arrays: scipy.io.savemat(path, arrays),
    "packed.mat": lambda path, **arrays: scipy.io.savemat(path, arrays, do_compression=True),
    "struct.mat": lambda path, **arrays: scipy.io.savemat(path, {"run": arrays | {"note": "x"}}),
    "level73.mat": matlab_7_3,
    "plain.h5": hdf5,
    "nested.nxs": lambda path, **arrays: hdf5(path, **{f"a/b/{k}": v for k, v in arrays.items()}),
}
STACKS = {
    "stack.npy": np.save,
    "stack.tif": tifffile.imwrite,
    "imagej.tiff": lambda path, frames: tifffile.imwrite(path, frames, imagej=True),
    "appended.tif": appended_tiff,
    "lzw.tif": pillow_tiff,
    "pngs": folder,
    "tiffs": lambda path, frames: folder(path, frames, ".TIF"),
    "pgms": lambda path, frames: folder(path, frames, ".pgm"),
}
