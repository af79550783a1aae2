"""Flow between the two views of a stereo pair, and the first view rebuilt from the second."""

from skimage import data

import crispflow as cf

left, right, _ = data.stereo_motorcycle()
result = cf.FlowPipeline(cf.load_detector("ced"))(left, right)

cf.write_flow("out/motorcycle.flo", result.flow)
cf.write_image("out/flow.png", cf.viz.flow_colours(result.flow))
cf.write_image("out/rebuilt.png", cf.warp(right, result.flow) * ~result.occlusion[..., None])
print(result.timings)
