"""A node's ROS parameters: the product's settings and the suite's own options, declared from their schemas."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationError
from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor

from rail_recon.config import Section, Settings
from rail_recon.config_file import load_settings
from rail_recon.errors import RailReconError

UserPath = Annotated[Path, AfterValidator(Path.expanduser)]
ROS_OWN = ("use_sim_time", "start_type_description_service", "qos_overrides.")


class Options(Section):
    config: UserPath | None = None
    """A settings file, as `rail-recon run --config` reads it. Parameters that are given one by one win over it."""
    input: UserPath | None = None
    """A video, picture folder or bag to play, in place of a driver's topic."""
    replay: bool = False
    """Go through the input as fast as the slowest node, lose no frame, and exit at its end. All nodes must agree."""
    out: UserPath | None = None
    """Live, the folder in which each run gets a folder: ~/rail_recon_runs when absent. In a replay, the run folder."""
    reference: UserPath | None = None
    """What the evaluator compares with: a bag, a GNSS log or a TUM file. A bag that is played, when absent."""
    reference_topic: str | None = None
    """The topic to compare with, in a bag that has several."""
    min_free_mb: int = Field(200, ge=0, le=1_000_000)
    """With less free disk than this, the mapper finishes its run and stops writing, in megabytes."""
    map_frame: str = "map"
    """The world: the run's first track frame."""
    odom_frame: str = "odom"
    """Equal to the world, since nothing corrects the live estimate."""
    base_frame: str = "base_link"
    """The track frame: on the track's centre at rail-top height under the camera, x forward, y left, z up."""
    camera_frame: str = "camera_optical"
    """The camera's optical axes: x right, y down, z forward."""


@dataclass(frozen=True)
class Declaration:
    name: str
    value: Any
    description: str
    type: str
    lowest: float | None
    highest: float | None
    choices: tuple[str, ...]


def declarations(options: Options, settings: Settings) -> Iterator[Declaration]:
    for prefix, section in (("", options), *((f"{name}.", section) for name, section in settings)):
        values = section.model_dump(mode="json")
        for name, schema in section.model_json_schema()["properties"].items():
            schema = schema.get("anyOf", [{}])[0] | schema
            yield Declaration(
                prefix + name,
                values[name],
                " ".join(schema["description"].split()),
                schema["type"],
                schema.get("minimum", schema.get("exclusiveMinimum")),
                schema.get("maximum"),
                tuple(schema.get("enum", ())),
            )


def read_parameters(node: Any) -> tuple[Options, Settings]:
    """Checks what the node was given, and declares every parameter with its value in force.

    The node must have declared its overrides automatically: that is how a misspelt name comes to light.
    """
    given = {name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()}
    given = {name: value for name, value in given.items() if not name.startswith(ROS_OWN)}
    for name in given:
        node.undeclare_parameter(name)
    # ROS has no null, so a launch argument that was left out comes as an empty text.
    given = {name: value for name, value in given.items() if value != ""}
    try:
        options = Options.model_validate({name: given.pop(name) for name in Options.model_fields if name in given})
    except ValidationError as error:
        fault = error.errors()[0]
        raise RailReconError(f"{fault['loc'][0]} cannot be {fault['input']!r}: {fault['msg'].lower()}") from None
    settings = load_settings(options.config, given)
    for declaration in declarations(options, settings):
        node.declare_parameter(declaration.name, declaration.value, _descriptor(declaration), ignore_override=True)
    return options, settings


def _descriptor(declaration: Declaration) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(
        description=declaration.description,
        additional_constraints=" or ".join(declaration.choices),
        read_only=True,
        dynamic_typing=declaration.value is None,
    )
    lowest, highest = declaration.lowest, declaration.highest
    if lowest is not None and highest is not None:
        if declaration.type == "integer":
            descriptor.integer_range = [IntegerRange(from_value=int(lowest), to_value=int(highest))]
        else:
            descriptor.floating_point_range = [FloatingPointRange(from_value=float(lowest), to_value=float(highest))]
    return descriptor
