import numpy as np
import pytest
import torch

from crispflow.edges.nets import build_network
from crispflow.edges.nets.casenet import HEADS, Activations, GroupedFusion
from crispflow.ops.class_edges import class_edges
from crispflow.ops.outlines import label_boundaries
from crispflow.training.losses import EdgeLoss
from crispflow.training.semantic_losses import SemanticLoss

VGG16 = 14_714_688


def parameters(**architecture):
    with torch.device("meta"):
        return sum(weights.numel() for weights in build_network(**architecture).parameters())


def convolution(inputs, outputs, size=3):
    return inputs * outputs * size**2 + outputs


def test_the_papers_networks_have_the_papers_sizes():
    sides = sum(convolution(channels, 1, 1) for channels in (64, 128, 256, 512, 512))
    assert parameters(kind="hed", backbone="vgg16") == VGG16 + sides + convolution(5, 1, 1)
    skips = [(512, 256), (512, 256), (256, 128), (128, 64), (64, 32)]
    fusions, sub_pixel = [(512, 128), (256, 64), (128, 32), (64, 1)], [(256, 1024), (128, 512), (64, 256), (32, 128)]
    path = sum(convolution(*layer) for layer in skips + fusions + sub_pixel)
    assert parameters(kind="original-ced", backbone="vgg16") == VGG16 + path
    resnet101, heads = 42_500_160, convolution(2048, 20, 1) + sum(convolution(n, 1, 1) for n in (64, 256, 512))
    classes = list(map(str, range(20)))
    assert parameters(kind="casenet", backbone="resnet101-dilated", classes=classes) == resnet101 + heads + 20 * 5


@pytest.fixture
def squares():
    labels = np.zeros((32, 32), np.uint8)
    labels[3:14, 3:14], labels[18:29, 18:29] = 1, 2
    return torch.tensor(np.float32([[0.5, 0.5, 0.5], [1, 0, 0], [0, 0, 1]])[labels]).permute(2, 0, 1)[None], labels


def overfit(network, loss, rate, steps):
    optimiser = torch.optim.Adam(network.parameters(), rate, fused=True)
    for _ in range(steps):
        optimiser.zero_grad()
        loss().backward()
        optimiser.step()


def best_f(scores, truth):
    hits = truth.ravel()[np.argsort(-scores.detach().numpy().ravel())].cumsum()
    return (2 * hits / (np.arange(1, truth.size + 1) + truth.sum())).max()


@pytest.mark.parametrize(
    "architecture",
    [
        {"kind": "hed", "backbone": "vgg16"},
        {"kind": "original-ced", "backbone": "vgg16"},
        {"kind": "original-ced", "backbone": "vgg16", "upsampling": "deconvolution"},
        {"kind": "ced", "backbone": "shallow"},
    ],
)
def test_edge_networks_overfit_an_image(squares, architecture):
    torch.manual_seed(0)
    (image, labels), network, loss = squares, build_network(**architecture), EdgeLoss()
    lines = label_boundaries(labels)
    targets = torch.tensor(loss.targets(lines[None]))[None]
    rate = 2e-4 if architecture["backbone"] == "vgg16" else 1e-2
    overfit(
        network,
        lambda: loss(network.logits(image), targets, network.outputs),
        rate,
        40 if architecture["kind"] == "hed" else 25,
    )
    assert best_f(network.logits(image)[0, -1 if architecture["kind"] == "hed" else 0], lines) > 0.7


@pytest.mark.parametrize("head", HEADS)
def test_each_semantic_head_overfits_an_image(squares, head):
    torch.manual_seed(0)
    image, labels = squares
    image, labels = torch.nn.functional.interpolate(image, scale_factor=2), labels.repeat(2, 0).repeat(2, 1)
    network, edges = (
        build_network("casenet", "resnet18-dilated", classes=["a", "b"], head=head),
        class_edges(labels, 2, radius=4),
    )
    targets = torch.tensor(np.concatenate([edges, labels[None]]))[None]
    overfit(network, lambda: SemanticLoss(balanced=True)(network.activations(image), targets), 2e-3, 15)
    assert best_f(network.presence(network.logits(image))[0, 1:], edges) > 0.7


def test_a_class_is_fused_from_its_own_logit_and_the_shared_sides_alone():
    own, shared = torch.rand(1, 3, 1, 1), torch.rand(1, 2, 1, 1)
    fuse = GroupedFusion(3, [1, 0.25, 0.5])
    by_own, by_shared = torch.autograd.functional.jacobian(lambda a, b: fuse([a], b.split(1, 1)), (own, shared))
    assert by_own.view(3, 3).tolist() == np.eye(3).tolist() and by_shared.view(3, 2).tolist() == [[0.25, 0.5]] * 3


def test_the_reweighted_loss_by_hand():
    # Five pixels: an edge of both classes, three of none, and a void one. So beta is 3/4.
    targets = torch.tensor([[[[1, 0, 0, 0, 0]], [[1, 0, 0, 0, 0]], [[1, 0, 0, 0, 255]]]], dtype=torch.uint8)
    logits = torch.full((1, 2, 1, 5), 0.8).logit()
    expected = -2 * (3 / 4 * np.log(0.8) + 3 * 1 / 4 * np.log(0.2))
    for sides in (0, 1):
        loss = SemanticLoss(balanced=True, summed=True, sides=sides)(Activations(logits, [logits]), targets)
        assert loss.item() == pytest.approx((1 + sides) * expected)
