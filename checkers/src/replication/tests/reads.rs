//! Leases, reads and timestamps.

use super::*;

#[test]
fn a_lease_ends_before_the_next_election() {
    let check = check::<LeaseOverlap>;
    let used = emit(
        0,
        LeaseUsed {
            group: GROUP,
            term: Term(2),
            lease_voters: 0b011,
        },
    );
    let (first, next) = (elected(0, 2, position(1, 1)), elected(1, 3, position(1, 1)));
    assert_eq!(check(&[&first, &votes(2, 3, 2), &used, &next]), Ok(1));
    assert_eq!(
        check(&[&first, &votes(1, 3, 2), &used]),
        violated("lease-promise-broken")
    );
    assert_eq!(
        check(&[&first, &next, &used]),
        violated("lease-outlives-leader")
    );
}

#[test]
fn read_observes_writes_acknowledged_before_it_started() {
    let check = check::<FreshReads>;
    let (group, term, read) = (GROUP, Term(2), 1);
    let served = |read, end| {
        emit(
            0,
            ReadServed {
                group,
                term,
                read_id: read,
                index: 4,
                end_key: end,
            },
        )
    };
    let (leads, replies) = (elected(0, 2, position(1, 1)), applies(0, 5, 0, 0));
    let begins = emit(
        0,
        ReadIndexStarted {
            group,
            term,
            read_id: read,
        },
    );
    let acknowledges = emit(
        1,
        ReadIndexAcknowledged {
            group,
            replica: replica(1),
            term,
        },
    );
    let confirms = emit(
        0,
        ReadIndexConfirmed {
            group,
            term,
            read_id: read,
        },
    );
    assert_eq!(
        check(&[
            &leads,
            &begins,
            &acknowledges,
            &confirms,
            &replies,
            &served(Some(1), 9)
        ]),
        Ok(2)
    );
    assert_eq!(
        check(&[&leads, &acknowledges, &begins, &confirms]),
        violated("read-not-confirmed")
    );
    assert_eq!(
        check(&[&replies, &begins, &served(Some(1), 9)]),
        violated("stale-read")
    );
    assert_eq!(check(&[&replies, &served(None, 9)]), violated("stale-read"));
    assert_eq!(check(&[&leads, &splits(1, 5), &served(None, 11)]), Ok(1));
    let split_on_majority = [leads, splits(1, 5), splits(2, 5)].concat();
    assert_eq!(check(&[&split_on_majority, &served(None, 10)]), Ok(1));
    assert_eq!(
        check(&[&split_on_majority, &served(None, 11)]),
        violated("read-of-keys-given-away")
    );
}

#[test]
fn only_overlapping_requests_may_get_timestamps_out_of_order() {
    let check = check::<TimestampOrder>;
    let asks = |request_id| emit(0, TimestampRequested { request_id });
    let gets = |request_id, value| {
        emit(
            0,
            TimestampReceived {
                request_id,
                timestamp: Timestamp(value),
            },
        )
    };
    assert_eq!(
        check(&[&asks(1), &asks(2), &gets(1, 9), &gets(2, 8)]),
        Ok(2)
    );
    assert_eq!(
        check(&[&asks(1), &gets(1, 9), &asks(2), &gets(2, 8)]),
        violated("timestamp-went-back")
    );
    assert_eq!(
        check(&[&asks(1), &asks(2), &gets(1, 9), &gets(2, 9)]),
        violated("timestamp-repeated")
    );
}
