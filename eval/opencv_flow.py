"""OpenCV's flow methods with their own defaults, each as ``(first, second) -> flow`` on RGB frames."""

import cv2

from crispflow.pipelines.flow import PatchMatcher

# Its interpolators index matches with 16 bits.
MOST_MATCHES = 32_000


def greys(*frames):
    return (cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames)


def deep_flow(first, second):
    return cv2.optflow.createOptFlow_DeepFlow().calc(*greys(first, second), None)


def dis(first, second):
    return cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM).calc(*greys(first, second), None)


def rlof(first, second):
    return cv2.optflow.calcOpticalFlowDenseRLOF(first[..., ::-1].copy(), second[..., ::-1].copy(), None)


def on_our_matches(create):
    def flow(first, second):
        matches = PatchMatcher(weights=None)(first, second)
        matches = matches[:: -(-len(matches) // MOST_MATCHES)]
        return create().interpolate(first, matches.source[None].copy(), second, matches.target[None].copy())

    return flow


PEERS = {
    "DIS, medium": dis,
    "DeepFlow": deep_flow,
    "RLOF": rlof,
    "EdgeAwareInterpolator": on_our_matches(cv2.ximgproc.createEdgeAwareInterpolator),
    "RICInterpolator": on_our_matches(cv2.ximgproc.createRICInterpolator),
}
