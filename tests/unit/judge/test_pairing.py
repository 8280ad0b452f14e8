from gpu_validate.judge.gating import pairing
from tests.unit.report import samples

CHECK = "bandwidth.device_memory[native,cuda:0]"


def test_a_new_node_is_held_to_the_slowest_of_its_model_whatever_their_serials():
    *rows, new = nodes = [samples.node(number, gpus=1) for number in range(3)]
    for number, node in enumerate(nodes):
        node.gpus[0].serial = str(number)
    samples.find(rows[1], CHECK).metrics["rate"].value = 1234
    assert samples.find(pairing._common(rows, new), CHECK).metrics["rate"].value == 1234
