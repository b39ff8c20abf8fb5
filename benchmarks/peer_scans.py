"""Runs cdtools or Pty-Chi on a scan in a .npz file, under several settings, and saves each x.

    python peer_scans.py cdtools|ptychi SCAN.npz RESULTS.npz

It needs nothing of phaseless, so that the peers can have an environment of their own.
"""

import logging
import sys
import time

import numpy as np
import torch

PASSES = 60


def cdtools(scan, rate):
    from cdtools.datasets import Ptycho2DDataset
    from cdtools.models import FancyPtycho

    y, places, size = scan["y"], scan["positions"], scan["y"].shape[-1]
    basis = np.array([[0, -1], [-1, 0], [0, 0]], "f4")
    moves = -np.column_stack([places[:, 1], places[:, 0], 0 * places[:, 0]]).astype("f4")
    data = Ptycho2DDataset(
        moves,
        np.maximum(y, 0).astype("f4"),
        wavelength=1.0,
        detector_geometry={"distance": size, "basis": basis},
        mask=(y >= 0).all(axis=0),
    )
    model = FancyPtycho.from_dataset(
        data, n_modes=len(scan["probe"]), simulate_probe_translation=False, obj_padding=8
    )
    model.probe.data = torch.asarray(scan["probe"].astype("c8")) / model.probe_norm
    model.translation_offsets.requires_grad = bool(scan["shifts"])
    model.weights.requires_grad = bool(scan["gains"])
    model.background.requires_grad = bool(scan["background"])
    if not scan["background"]:
        model.background.data *= 0
    for passes, share, batch in ((PASSES * 2 // 3, 1, 10), (PASSES // 3, 0.2, 40)):
        for _ in model.Adam_optimize(passes, data, lr=rate * share, batch_size=batch, thread=False):
            pass
    return model.obj.detach().numpy()


def ptychi(scan, batch):
    from ptychi import api
    from ptychi.api.task import PtychographyTask

    y, places, depths = scan["y"], scan["positions"], scan["depths"]
    options = api.LSQMLOptions()
    run = options.reconstructor_options
    run.default_device, run.batch_size, run.num_epochs = api.Devices.CPU, batch, PASSES
    run.allow_nondeterministic_algorithms = False
    options.data_options.wavelength_m = float(scan["wavelength"])
    options.object_options.pixel_size_m = 1.0
    if len(depths) > 1:
        options.object_options.slice_spacings_m = np.diff(depths).tolist()
    options.probe_position_options.optimizable = bool(scan["shifts"])
    options.probe_position_options.optimization_plan.start = 5
    options.opr_mode_weight_options.optimizable = bool(scan["gains"])
    options.opr_mode_weight_options.optimize_intensity_variation = bool(scan["gains"])
    options.opr_mode_weight_options.optimize_eigenmode_weights = False
    shape = np.ceil(np.ptp(places, axis=0)).astype(int) + y.shape[1:] + 16
    centred = places - (places.min(axis=0) + places.max(axis=0)) / 2
    task = PtychographyTask(
        options,
        diffraction_data=np.maximum(y, 0).astype("f4"),
        object_data=torch.ones((len(depths), *shape), dtype=torch.complex64),
        probe_data=torch.asarray(scan["probe"][None].astype("c8")),
        probe_position_y_px=centred[:, 0],
        probe_position_x_px=centred[:, 1],
        valid_pixel_mask=(y >= 0).all(axis=0),
    )
    task.run()
    return task.get_data_to_cpu("object", as_numpy=True).squeeze()


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    name, source, target = sys.argv[1:]
    peer, settings = {"cdtools": (cdtools, (0.01, 0.03)), "ptychi": (ptychi, (10, 30))}[name]
    pictures, seconds = [], []
    for setting in settings:
        began = time.perf_counter()
        pictures.append(peer(np.load(source), setting))
        seconds.append(time.perf_counter() - began)
    np.savez(target, x=pictures, seconds=seconds)
