"""The best object masks in a photograph, as COCO results and as a contact sheet."""

from skimage import data

import crispflow as cf

image = data.astronaut()
top = cf.ProposalPipeline.from_preset("scg", cf.load_detector("ced"))(image).proposals[:100]

cf.write_proposals("out/astronaut.json", top, image_id=1)
cf.write_image("out/proposals.png", cf.viz.contact_sheet(image, top))
print(top.boxes[:3], top.scores[:3])
