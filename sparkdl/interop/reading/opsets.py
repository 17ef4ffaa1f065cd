"""The rules are written for opset 13 and later. ONNX's own converter raises older files to that."""

from onnx import ModelProto, defs, helper, version_converter

from sparkdl.interop.reading.nodes import FAULTS

OLDEST, NATIVE = 7, 13


def raised(model: ModelProto) -> tuple[ModelProto, int]:
    """The model in an opset that the rules know, and that opset."""
    versions = [each.version for each in model.opset_import if each.domain in ("", "ai.onnx")]
    version, newest = max(versions, default=0), defs.onnx_opset_version()
    if version < OLDEST:
        raise ValueError(f"expected opset {OLDEST} or later, got {version}: export it again")
    if version > newest:
        raise ValueError(f"expected opset {newest} or earlier, got {version}: upgrade onnx")
    if version >= NATIVE:
        return model, version
    try:
        model = version_converter.convert_version(model, NATIVE)
    except (*FAULTS, version_converter.ConvertError) as error:
        raise ValueError(f"onnx cannot convert it from opset {version}: {error}") from None
    # The converter leaves these at their later defaults, which pick other pixels.
    meant = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "simple"}
    for node in model.graph.node if version < 11 else ():
        if node.op_type == "Resize":
            kept = [each for each in node.attribute if each.name not in meant]
            del node.attribute[:]
            node.attribute.extend([*kept, *map(helper.make_attribute, meant, meant.values())])
    return model, NATIVE
