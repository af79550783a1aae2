"""Flow on the real pairs: fidelity to the original EpicFlow, accuracy, confidence, time and memory."""

import tempfile
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from bench import (
    CACHE,
    PICTURES,
    command_cost,
    geometric_mean,
    median_seconds,
    run_parts,
)
from flow_pairs import DATA, HELD_OUT, RELEASED, SINTEL, TUNING, baseline_error, peer_error
from opencv_flow import PEERS, deep_flow, dis

import crispflow as cf
from crispflow.cli import main
from crispflow.eval.flow_scores import motion_boundaries
from crispflow.ops.outlines import nearest_known
from crispflow.pipelines.flow.reliability import collision_occlusion, residual
from crispflow.viz import plots

TIMED = next(item for item in SINTEL if item.name.startswith("market_5"))
STAGES = ("edges", "match", "prune", "interpolate", "focus", "select", "recover", "refine")
PRESETS = {"fast": "ced-tiny", "default": "ced", "accurate": "ced", "epicflow": "ced"}


def fidelity():
    """`crispflow epicflow` on the original's own inputs"""
    for name, flag in (("Venus", "-middlebury"), ("market_5/frame_0002", "-sintel")):
        item = next(item for item in HELD_OUT if item.name == name)
        stored = DATA / "reference/epicflow" / name.replace("/", "_")
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder) / "out.flo"
            files = (item.first_path, item.second_path, stored / "edges_sobel.f32", stored / "matches.txt", output)
            with suppress(SystemExit):
                main(["epicflow", *map(str, files), flag])
            ours = cf.read_flow(output)
        theirs = cf.read_flow(stored / "epicflow.flo")
        aee, original = (cf.eval.flow(flow, item.flow()).aee for flow in (ours, theirs))
        apart = np.median(np.linalg.norm(ours - theirs, axis=2))
        yield {"pair": name, "AEE": aee, "original": original, "ratio": aee / original, "median px apart": apart}


def ratios(method, pairs=HELD_OUT):
    """A method's AEE over the baseline's as geometric means, in all and by data set; and plainer figures."""
    flows = cf.eval.Lazy(lambda item: method(*item.frames()), pairs)
    rows = cf.eval.flow(flows, cf.eval.Lazy(lambda item: item.flow(), pairs)).per_image
    errors, datasets = np.array([row["aee"] for row in rows]), np.array([item.dataset for item in pairs])
    each = errors / [baseline_error(item) for item in pairs]
    over_deep_flow = errors / [peer_error(item, "deepflow") for item in pairs]
    figures = {"ratio": geometric_mean(each), "mean AEE": errors.mean(), "Fl": np.mean([row["fl"] for row in rows])}
    figures["worst over DeepFlow"] = f"{over_deep_flow.max():.2f} ({pairs[over_deep_flow.argmax()].name})"
    figures["over 0.2.0's default"] = geometric_mean(errors / [RELEASED[item.dataset, item.name] for item in pairs])
    if pairs is HELD_OUT:
        figures["over EpicFlow"] = geometric_mean(errors / [peer_error(item, "epicflow-cpm-pidinet") for item in pairs])
    return figures | {name: geometric_mean(each[datasets == name]) for name in dict.fromkeys(datasets.tolist())}


def ours(preset, detector, **changes):
    pipeline = cf.FlowPipeline.from_preset(preset, cf.load_detector(detector), **changes)
    return lambda first, second: pipeline(first, second).flow


def accuracy():
    """The 17 held-out pairs: AEE over that of version 0.1.1's default"""
    for preset, detector in (*PRESETS.items(), ("default", "sobel"), ("default", "none")):
        yield {"preset": preset, "edges": detector, **ratios(ours(preset, detector, cache=CACHE))}


def tuning():
    """The same on the 30 pairs on which settings were chosen"""
    for preset in ("fast", "default", "accurate"):
        yield {"preset": preset, **ratios(ours(preset, PRESETS[preset], cache=CACHE), TUNING)}


def clip_triples():
    """From each whole clip of DAVIS, for t of 4, 16 and 30: the frames t to t + 2, and the outer two's masks."""
    for clip in cf.datasets.davis(DATA / "davis_full"):
        for start in (4, 16, 30):
            masks = [cf.read_labels(clip.truth_paths[start + gap]) > 0 for gap in (0, 2)]
            yield [cf.read_image(path) for path in clip.frame_paths[start : start + 3]], masks


def real_video():
    """The share of an object that the flow carries off its mask, over DIS's; and the background's onto it"""
    triples, usual = list(clip_triples()), {}
    methods = {"DIS, medium": dis, "default without recover": ours("default", "ced", recover=None, cache=CACHE)}
    methods |= {preset: ours(preset, PRESETS[preset], cache=CACHE) for preset in ("fast", "default", "accurate")}
    for name, method in methods.items():
        flows = cf.eval.Lazy(lambda triple, method=method: method(*triple[0][::2]), triples)
        score = cf.eval.flow(flows, masks=[masks for _, masks in triples])
        over_dis = score.stray / usual.setdefault("stray", score.stray)
        yield {"method": name, "stray": score.stray, "over DIS": over_dis, "intruding": score.intruding}


def middle_frames():
    """PSNR of the frame between those pairs, in the box round the object in both"""
    pipeline, decibels = cf.FlowPipeline(cf.load_detector("ced"), cache=CACHE), defaultdict(list)
    for (first, middle, last), masks in clip_triples():
        found, onward, back = pipeline(first, last, backward=True), dis(first, last), dis(last, first)
        pictures = {
            "interpolate_frame": cf.interpolate_frame(first, last, found.flow, found.backward),
            "DIS, two warps blended": cv2.addWeighted(cf.warp(first, back / 2), 0.5, cf.warp(last, onward / 2), 0.5, 0),
        }
        left, top, width, height = cv2.boundingRect(np.uint8(masks[0] | masks[1]))
        for name, picture in pictures.items():
            decibels[name].append(
                cv2.PSNR(*(each[top : top + height, left : left + width] for each in (picture, middle)))
            )
    return ({"method": name, "dB": np.mean(each)} for name, each in decibels.items())


def classes():
    """The default preset on edges by category, alone and with ced's"""
    for detector in ("casenet", "ced+casenet"):
        yield {"edges": detector, **ratios(ours("default", detector, cache=CACHE))}


def confidence():
    """Sparsification on the 17: the AEE that is left, over the whole one, once the least confident pixels are gone"""
    pipeline, shares = cf.FlowPipeline(cf.load_detector("ced"), cache=CACHE), np.linspace(0, 0.95, 20)
    curves = defaultdict(list)
    for item in HELD_OUT:
        result = pipeline(*item.frames())
        errors = np.linalg.norm(result.flow - item.flow(), axis=2)
        errors, sureness = errors[np.isfinite(errors)], result.confidence[np.isfinite(errors)]
        for name, order in (("confidence", np.argsort(-sureness)), ("the true error", np.argsort(errors))):
            left = [errors[order[: round((1 - share) * len(order))]].mean() for share in shares]
            curves[name].append(left / errors.mean())
    figure, axes = plots.new_axes("share of pixels removed", "AEE of the rest, over that of all")
    for name, each in curves.items():
        curve = np.mean(each, axis=0)
        axes.plot(shares, curve, label=f"by {name}")
        yield {"removed by": name, **{f"{shares[k]:.0%}": curve[k] for k in (1, 2, 4, 10)}, "mean": curve.mean()}
    axes.legend()
    plots.save_plot(PICTURES / "sparsification.svg", figure)


def sharpening():
    """The true flow at stride 8, enlarged bilinearly as a network's would be, and given as the start: AEE"""
    pipeline = cf.FlowPipeline(cf.load_detector("ced"), cache=CACHE)
    for pairs, items in (("Sintel", SINTEL), ("half of the 30", TUNING[::2])):
        errors = defaultdict(list)
        for item in items:
            truth = item.flow()
            filled, size = truth[nearest_known(~np.isfinite(truth).all(axis=2))], truth.shape[1::-1]
            start = cv2.resize(cv2.resize(filled, [side // 8 for side in size], interpolation=cv2.INTER_AREA), size)
            for name, flow in (("the start", start), ("sharpened", pipeline(*item.frames(), start=start).flow)):
                errors[name].append(cf.eval.flow(flow, truth).aee)
        yield {"pairs": pairs, **{name: geometric_mean(each) for name, each in errors.items()}}


def causes():
    """On Sintel, the geometric mean AEE when the truth stands in for a stage"""
    pipeline, errors = cf.FlowPipeline(cf.load_detector("ced"), cache=CACHE), defaultdict(list)
    for item in SINTEL:
        frames, truth = item.frames(), item.flow()
        own = pipeline(*frames)
        hidden = collision_occlusion(truth, residual(*frames, truth))
        y, x = 4 * np.argwhere(~hidden[::4, ::4]).T
        true_matches = cf.Matches(np.c_[x, y], np.c_[x, y] + truth[y, x])
        flows = {
            "ours": own.flow,
            "true matches of the visible pixels": pipeline(*frames, matches=true_matches).flow,
            "true motion boundaries": pipeline(*frames, edges=motion_boundaries(truth)).flow,
            "ours, with no error in hidden pixels": np.where(hidden[..., None], truth, own.flow),
        }
        for name, flow in flows.items():
            errors[name].append(cf.eval.flow(flow, truth).aee)
    return ({"flow": name, "AEE": geometric_mean(each)} for name, each in errors.items())


def peers():
    """Accuracy against the seconds for a Sintel pair, beside OpenCV. The plot goes to docs/pictures"""
    methods = {preset: ours(preset, detector) for preset, detector in PRESETS.items()} | PEERS
    frames = TIMED.frames()
    seconds = median_seconds({name: partial(method, *frames) for name, method in methods.items()}, 3)
    figure, axes = plots.new_axes("seconds for a Sintel pair", "AEE over the original EpicFlow's")
    for name, method in methods.items():
        point = (
            seconds[name],
            ratios(ours(name, PRESETS[name], cache=CACHE) if name in PRESETS else method)["over EpicFlow"],
        )
        axes.plot(*point, "o", color="C0" if name in PRESETS else "0.5")
        axes.annotate(name, point, (4, 3), textcoords="offset points", fontsize=8)
        yield {"method": name, "seconds": point[0], "ratio": point[1]}
    axes.set(xscale="log", xmargin=0.2)
    plots.save_plot(PICTURES / "flow.svg", figure)


def speed():
    """Seconds for a Sintel pair, edges included, warm, beside OpenCV's DeepFlow; megabytes of the command"""
    frames = TIMED.frames()
    for preset, detector in PRESETS.items():
        pipeline, timings = cf.FlowPipeline.from_preset(preset, cf.load_detector(detector)), []
        calls = {"total": lambda run=pipeline, log=timings: log.append(run(*frames).timings)}
        seconds = median_seconds(calls | {"DeepFlow": lambda: deep_flow(*frames)})
        stages = {stage: float(np.median([run.get(stage, 0) for run in timings[1:]])) for stage in STAGES}
        with tempfile.TemporaryDirectory() as folder:
            _, peak = command_cost("flow", TIMED.first_path, TIMED.second_path, "-o", folder, "--preset", preset)
        yield {"preset": preset, **stages, **seconds, "ratio": seconds["total"] / seconds["DeepFlow"], "MB": peak}


if __name__ == "__main__":
    run_parts(
        __doc__,
        fidelity,
        accuracy,
        tuning,
        real_video,
        middle_frames,
        classes,
        confidence,
        sharpening,
        causes,
        peers,
        speed,
    )
