//! Faults that hit a running install. Each time no label is lost, nothing spins, the operator says
//! what is wrong, and it recovers by itself.
//!
//! A step causes one fault and checks what is said of it; [`Trial::ride_out`] checks the rest. How
//! long recovery takes is for the benchmark to say.

mod connection;
mod control_plane;
mod objects;
mod trial;

use anyhow::Result;
use nfd_test_cluster::Cluster;

use self::trial::Trial;
use crate::stage::Stage;

#[tokio::test]
async fn it_rides_out_a_bad_connection() -> Result<()> {
    let cluster = Cluster::start(2).await?;
    let mut trial = Trial::of(Stage::on(&cluster).await?).await?;
    // This comes first, while all watches still share one HTTP/2 connection, as they do without a proxy.
    trial.ride_out(connection::a_silent_connection_is_given_up).await?;
    for code in [429, 500] {
        trial.ride_out(async |trial| connection::a_storm_is_waited_out(trial, code).await).await?;
    }
    trial.ride_out(connection::a_start_in_a_storm_is_waited_out).await?;
    trial.ride_out(connection::an_expired_watch_gives_way_to_a_list).await?;
    connection::node_features_are_read_without_their_bodies(&trial.proxy);
    trial.ride_out(connection::a_storm_holds_a_rollout_and_does_not_fail_it).await?;
    trial.ride_out(connection::failing_writes_are_named).await
}

#[tokio::test]
async fn it_rides_out_trouble_in_the_cluster() -> Result<()> {
    let cluster = Cluster::start(2).await?;
    let mut stage = Stage::on(&cluster).await?;
    stage.operator.flags.push("--leader-elect");
    // kube reads a token file again about once a minute, so other steps run before it is rotated.
    control_plane::use_a_token_file(&stage).await?;
    let mut trial = Trial::of(stage).await?;
    cluster.await_garbage_collector().await?;

    trial.ride_out(control_plane::its_rights_go_and_come_back).await?;
    trial.ride_out(objects::an_undecodable_resource_holds_up_no_other).await?;
    trial.ride_out(objects::an_undecodable_edit_leaves_the_pods_running).await?;
    if Cluster::has_admission_policies() {
        trial.ride_out(control_plane::a_refused_update_leaves_the_workers_running).await?;
    }
    trial.ride_out(control_plane::etcd_goes_and_comes_back).await?;
    trial.ride_out(control_plane::a_revoked_token_gives_way_to_a_new_one).await?;
    trial.ride_out(control_plane::the_api_server_goes_and_comes_back).await?;
    trial.ride_out(objects::a_restored_resource_owns_its_objects_again).await?;
    trial.ride_out(objects::a_restored_backup_restarts_nothing).await?;
    trial.ride_out(objects::the_rule_crd_comes_back).await?;
    // The NodeFeatures go with their CRD, and the labels with them: nobody could have kept those.
    trial.recover_from(objects::node_features_come_back_with_their_crd).await
}
