from tests.nn.case import Case, called

IMAGE = (3, 5, 7)

CASES = [
    Case(lambda nn: nn.Dropout(0.0), IMAGE),
    Case(lambda nn: nn.Dropout(1.0), IMAGE),
    Case(lambda nn: nn.Dropout2d(1.0), IMAGE),
    called(lambda F, x: (F.dropout(x, 1.0), F.dropout(x, 0.5, training=False)), IMAGE),
    called(lambda F, x: (F.dropout2d(x, 1.0), F.dropout2d(x, 0.5, training=False)), IMAGE),
]
