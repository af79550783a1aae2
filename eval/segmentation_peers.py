"""Other programs that refine a coarse result or cut out an object."""

import cv2
import numpy as np

from crispflow.pipelines.segmentation.coarse import Coarse

try:
    from pydensecrf.densecrf import DenseCRF2D
except ImportError:
    DenseCRF2D = None


def enlarged(image, coarse):
    return Coarse.of(coarse, image.shape, framing="stretched").enlarged(image.shape).labels()


def _filtered(image, coarse, smooth):
    rough = Coarse.of(coarse, image.shape, framing="stretched")
    planes = np.stack([cv2.resize(rough.plane(index), image.shape[1::-1]) for index in rough.present])
    return rough.classes[rough.present[(smooth(planes) if len(planes) > 1 else planes).argmax(axis=0)]]


def guided_filter(radius, epsilon, image, coarse):
    smooth = cv2.ximgproc.createGuidedFilter(image, radius, epsilon).filter
    return _filtered(image, coarse, lambda planes: np.stack(list(map(smooth, planes))))


def dense_crf(reach, colour, weight, image, coarse):
    """Five iterations (Krähenbühl and Koltun 2011), with DeepLab's smoothness kernel."""

    def infer(planes):
        crf = DenseCRF2D(image.shape[1], image.shape[0], len(planes))
        crf.setUnaryEnergy(-np.log(planes.clip(1e-3)).reshape(len(planes), -1))
        crf.addPairwiseGaussian(sxy=1, compat=3)
        crf.addPairwiseBilateral(sxy=reach, srgb=colour, rgbim=np.array(image), compat=weight)
        return np.reshape(crf.inference(5), planes.shape)

    return _filtered(image, coarse, infer)


def grab_cut(image, clicks=None, box=None):
    """Five iterations. Round a click, a disc of 60 px, or out to a background click, starts as the object."""
    states = np.full(image.shape[:2], cv2.GC_BGD if clicks is None else cv2.GC_PR_BGD, np.uint8)
    if clicks is None:
        states[box[1] : box[3], box[0] : box[2]] = cv2.GC_PR_FGD
        # GrabCut needs some background, even if the box is the whole image.
        states[[0, 0, -1, -1], [0, -1, 0, -1]] = states[:2, :4] = cv2.GC_BGD
    for x, y, _ in [click for click in clicks or () if click[2]]:
        reach = min([60, *(np.hypot(x - other[0], y - other[1]) for other in clicks if not other[2])])
        cv2.circle(states, (int(x), int(y)), int(reach), cv2.GC_PR_FGD, -1)
    for x, y, is_on in clicks or ():
        cv2.circle(states, (int(x), int(y)), 5, cv2.GC_FGD if is_on else cv2.GC_BGD, -1)
    cv2.setRNGSeed(0)
    return cv2.grabCut(image, states, None, None, None, 5, cv2.GC_INIT_WITH_MASK)[0] & 1


def grab_cut_of_mask(image, mask, reach=8):
    """Two iterations, in a band of so many pixels round the mask's outline."""
    brush = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
    states = np.where(mask, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
    states[cv2.dilate(np.uint8(mask), brush) == 0] = cv2.GC_BGD
    states[cv2.erode(np.uint8(mask), brush) > 0] = cv2.GC_FGD
    cv2.setRNGSeed(0)
    return cv2.grabCut(image, states, None, None, None, 2, cv2.GC_INIT_WITH_MASK)[0] & 1
