"""Runs every check that needs two logical CPUs. Only a new process can be given them."""

import tensorflow as tf

if __name__ == "__main__":
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

    from tests.addons import distributed as addons
    from tests.gradients import distributed as gradients
    from tests.image import distributed as image
    from tests.nn import distributed as accelerated
    from tests.optimizers import distributed as optimizers
    from tests.package import distributed as wrappers
    from tests.trees import distributed as trees

    addons.check_replicas_train_as_one_device(strategy)
    gradients.check_replica_threads_follow_the_scope(strategy)
    accelerated.check_replicas_train_as_plain_ones(strategy)
    image.check_replicas_draw_apart(strategy)
    wrappers.check_fused_metrics_add_up_the_replicas(strategy)
    wrappers.check_a_fused_model_with_synchronised_statistics_trains_as_the_plain_one(strategy)
    optimizers.check_replicas_are_identical_and_match_one_device(strategy)
    optimizers.check_fused_optimizers_match_plain_ones(strategy)
    optimizers.check_variables_on_other_devices_match_one_cpu()
    trees.check_batches_are_shared_out(strategy)
    trees.check_fit_matches_one_device(strategy)
    trees.check_a_batch_cut_in_pieces_is_refused(strategy)
