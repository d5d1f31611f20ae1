//! Elections, commits and changes of membership.

use super::*;

#[test]
fn election_requires_one_vote_per_replica_and_a_majority() {
    let check = check::<ElectionSafety>;
    let won = [
        votes(0, 2, 0),
        votes(1, 2, 0),
        elected(0, 2, position(1, 1)),
    ]
    .concat();
    assert_eq!(check(&[&won, &votes(1, 2, 0), &votes(1, 3, 2)]), Ok(1));
    assert_eq!(check(&[&won, &votes(1, 2, 2)]), violated("voted-twice"));
    assert_eq!(
        check(&[&won, &elected(2, 2, position(1, 1))]),
        violated("two-leaders")
    );
    let alone = [votes(0, 3, 0), elected(0, 3, position(1, 1))].concat();
    assert_eq!(check(&[&won, &alone]), violated("elected-by-minority"));
}

#[test]
fn joint_configuration_needs_a_majority_of_both_sets() {
    let joint = |term, index| {
        let event = JointVotersConfigured {
            group: GROUP,
            term: Term(term),
            index,
            voter_sets: vec![voters(&[0, 1, 2]), voters(&[0, 3, 4])],
        };
        emit(0, event)
    };
    let entry = position(6, 2);
    for (servers, is_quorum) in [([0, 1, 3], true), ([0, 1, 2], false), ([0, 3, 4], false)] {
        let ballots = servers.map(|server| votes(server, 2, 0)).concat();
        let election = [&ballots, &joint(2, 0), &wins(GROUP, 0, 2, position(1, 1))];
        assert_eq!(check::<ElectionSafety>(&election).is_ok(), is_quorum);
        let copies = servers.map(|server| stores(server, 2, entry)).concat();
        let commit = [&first_commit(), &joint(2, 6), &copies, &commits(2, entry)];
        assert_eq!(check::<CommittedOnQuorum>(&commit).is_ok(), is_quorum);
    }

    // Server 0 has an uncommitted configuration entry when servers 1 and 2 commit without it.
    let later_entry = position(6, 3);
    let later_commit = [
        stores(0, 2, entry),
        elected(1, 3, position(5, 2)),
        stores(1, 3, later_entry),
        stores(2, 3, later_entry),
        commits(3, later_entry),
    ]
    .concat();
    let check_change =
        |change| check::<LeaderCompleteness>(&[&first_commit(), &change, &later_commit]);
    assert_eq!(check_change(joint(2, 6)), Ok(4));
    assert_eq!(
        check_change(configures(2, 6, &[0, 3, 4])),
        violated("commit-can-be-overwritten")
    );
}

#[test]
fn a_later_leader_has_every_committed_entry() {
    let check = check::<LeaderCompleteness>;
    let lacks = violated("leader-lacks-committed-entry");
    assert_eq!(
        check(&[
            &first_commit(),
            &elected(1, 3, position(5, 2)),
            &elected(2, 4, position(6, 3))
        ]),
        Ok(4)
    );
    assert_eq!(
        check(&[&first_commit(), &elected(2, 3, position(4, 2))]),
        lacks
    );
    // The commit may be reported after the election that it rules out.
    assert_eq!(
        check(&[&elected(2, 3, position(4, 2)), &first_commit()]),
        lacks
    );
}

#[test]
fn counting_replicas_of_an_old_term_entry_is_unsafe() {
    let check = check::<LeaderCompleteness>;
    let first = [elected(0, 2, position(1, 1)), stores(0, 2, position(2, 2))].concat();
    let rival = [elected(2, 3, position(1, 1)), stores(2, 3, position(2, 3))].concat();
    let again = [elected(0, 4, position(2, 2)), stores(0, 4, position(3, 4))].concat();
    let early = [stores(1, 4, position(2, 2)), commits(4, position(2, 2))].concat();
    let after_own_entry = [stores(1, 4, position(3, 4)), commits(4, position(3, 4))].concat();
    assert_eq!(check(&[&first, &rival, &again, &after_own_entry]), Ok(4));
    let rival_truncates = truncates(2, 4, 1);
    assert_eq!(
        check(&[&first, &rival, &again, &rival_truncates, &early]),
        Ok(4)
    );
    assert_eq!(
        check(&[&first, &rival, &again, &early]),
        violated("commit-can-be-overwritten")
    );
}

#[test]
fn concurrent_reconfigurations_can_have_disjoint_majorities() {
    let leads = |server, term, last_index: &[u16]| {
        let elected = [
            configures(term, 0, &[0, 1, 2, 3]),
            wins(GROUP, server, term, position(1, 1)),
        ];
        [
            elected.concat(),
            configures(term, 3, last_index),
            stores(server, term, position(3, term)),
        ]
        .concat()
    };
    let rivals = [leads(0, 2, &[0, 1, 2]), leads(3, 3, &[1, 2, 3])].concat();
    let script = [
        rivals,
        stores(2, 3, position(3, 3)),
        commits(3, position(3, 3)),
    ]
    .concat();
    assert_eq!(
        check::<LeaderCompleteness>(&[&script]),
        violated("commit-can-be-overwritten")
    );
}

#[test]
fn commit_requires_acknowledgements_that_are_not_truncated() {
    let check = check::<CommittedOnQuorum>;
    let script = [first_commit(), stores(1, 2, position(7, 2))].concat();
    assert_eq!(check(&[&script, &truncates(1, 3, 5)]), Ok(1));
    assert_eq!(
        check(&[&script, &truncates(1, 2, 6)]),
        violated("acknowledged-entry-dropped")
    );
    assert_eq!(
        check(&[&script, &commits(2, position(6, 2))]),
        violated("committed-on-minority")
    );
}
