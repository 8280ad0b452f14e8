import pytest


def test_a_step_lowers_the_loss(torch_device, samples):
    import torch

    inputs, outputs = (torch.tensor(samples[name], device=torch_device) for name in ("inputs", "outputs"))
    weight = torch.zeros(1, 1, device=torch_device, requires_grad=True)

    before = (inputs @ weight - outputs).square().mean()
    before.backward()
    after = (inputs @ (weight - 0.05 * weight.grad) - outputs).square().mean()

    assert after < before


@pytest.mark.requires("torch>=2.4", gpus=2, accelerator="cuda")
def test_a_tensor_moves_between_gpus():
    import torch

    assert torch.arange(4, device="cuda:0").to("cuda:1").tolist() == [0, 1, 2, 3]
