from collections import OrderedDict

from tests.nn.case import Case, network, parameter


def _listed(nn):
    layers = nn.ModuleList([nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4)])
    return network(nn, lambda x, layers: layers[0](layers[1](layers[2](x))), layers=layers)


def _shared(nn):
    layers = [nn.Conv2d(3, 3, 3, padding=1), nn.BatchNorm2d(3), nn.Tanh()]
    return nn.Sequential(*layers, *layers)


def _two_by_two(nn):
    def forward(a, b, left, right, gain):
        return left(a) * gain + right(b), left(a).tanh()

    return network(nn, forward, left=nn.Linear(3, 5), right=nn.Linear(2, 5), gain=parameter(nn, 5))


def _by_name(nn):
    def forward(x, heads):
        return *(head(x) for head in heads.values()), heads["z"](heads.a(x)) * ("z" in heads)

    heads = nn.ModuleDict({"z": nn.Linear(4, 2), "a": nn.Tanh()})
    heads.update([("m", nn.Linear(4, 3)), ("a", nn.Linear(4, 4))])
    return network(nn, forward, heads=heads)


CASES = [
    Case(lambda nn: nn.Identity(), (4,)),
    Case(lambda nn: nn.Sequential(), ()),
    Case(lambda nn: nn.Sequential(nn.Sequential(nn.Linear(4, 3)), nn.Linear(3, 2)), (4,)),
    Case(lambda nn: nn.Sequential(OrderedDict(z=nn.Linear(4, 3), a=nn.Linear(3, 2))), (4,)),
    Case(_listed, (4,)),
    Case(_shared, (3, 4, 4)),
    Case(_two_by_two, (3,), (2,)),
    Case(_by_name, (4,)),
]
