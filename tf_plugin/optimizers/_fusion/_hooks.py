"""The parts of a step that see all variables at once. To fuse one, it is traced as a whole."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tf_plugin.optimizers._fusion._gradients import Scaled
from tf_plugin.optimizers._fusion._stages import Job

Part = Callable[[Any, Sequence[Job], Mapping[str, Any]], None]


def update(optimizer: Any, jobs: Sequence[Job], scalars: Mapping[str, Any]) -> None:
    """Calls the hooks of an update in Keras's order."""
    variables, divisor = [job.variable for job in jobs], scalars.get("loss_scale")
    gradients = [optimizer._for_keras(Scaled(x.gradient, divisor), x.variable) for x in jobs]
    if steps := optimizer.gradient_accumulation_steps:
        sums = [
            optimizer._accumulated_gradients[optimizer._get_variable_index(x)] for x in variables
        ]
        gradients = [(new + earlier) / steps for new, earlier in zip(gradients, sums, strict=True)]
    gradients = optimizer._clip_gradients(gradients)
    optimizer._apply_weight_decay(variables)
    optimizer._backend_update_step(gradients, variables, optimizer.learning_rate)
    if steps:
        optimizer._backend_reset_gradient_accumulators()
    if optimizer.use_ema:
        optimizer._update_model_variables_moving_average(optimizer._trainable_variables)


def weight_decay(optimizer: Any, jobs: Sequence[Job], _: Mapping[str, Any]) -> None:
    optimizer._apply_weight_decay([job.variable for job in jobs])


def all_stages(optimizer: Any, jobs: Sequence[Job], scalars: Mapping[str, Any]) -> None:
    optimizer._fusion.run(optimizer, jobs, scalars)
