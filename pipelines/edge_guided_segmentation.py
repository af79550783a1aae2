"""Regions, an object from a box, and a coarse mask refined, all from one edge map."""

from skimage import data

import crispflow as cf

image = data.coffee()
edges, segment = cf.load_detector("ced")(image), cf.SegmentationPipeline.from_preset("fast", None)

regions = segment(image, edges=edges, regions=12).labels
cup = segment(image, edges=edges, box=(170, 15, 412, 310)).labels
refined = segment(image, edges=edges, coarse=cup[12::24, 12::24]).labels

cf.write_image("out/regions.png", cf.viz.label_picture(image, regions))
cf.write_image("out/cup.png", cf.viz.label_picture(image, refined, tinted=True))
