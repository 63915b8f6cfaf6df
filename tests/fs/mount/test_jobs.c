/*
 * The daemon's job queue, with no FUSE. A probe is a job that blocks until the test lets it go, as
 * a read of a stalled disk does. Tests wait for states, so a slow machine cannot fail them.
 */
#include "fs/mount/jobs.h"

#include <setjmp.h>
#include <stdlib.h>

#include <cmocka.h>

#define NEVER (3600 * WF_SECOND) /* with this tick, the watcher does nothing during a test */
#define DEADLINE (60 * WF_SECOND)
#define PROBES (WF_MAX_STALLED_JOBS + 8)
#define REPLIED (-1)

#define WAIT_UNTIL(condition)                                                                      \
    for (uint64_t end = wf_now() + DEADLINE; !(condition); wf_pause())                             \
    assert_true(wf_now() < end)

/* What a test sets and sees of one job. It outlives the job, which the queue frees. */
struct probe {
    atomic_bool may_end;
    atomic_bool is_interrupted;
    atomic_bool is_abandoned;
    atomic_bool holds_reply; /* it stays between the two calls that surround a reply */

    atomic_uint start_number; /* 1 for the first job that starts, and 0 until it does */
    atomic_uint signal_checks;
    atomic_uint answers;
    atomic_int answer; /* REPLIED or an errno */
    atomic_bool saw_cancel;
    atomic_bool has_ended;
    pthread_t ran_on;

    bool has_worker;
    pthread_t worker;
};

struct probe_job {
    struct wf_job job;
    struct probe *probe;
};

static struct fixture {
    struct wf_jobs *jobs;
    struct probe probes[PROBES];
    atomic_uint starts;
    atomic_bool wants_spare;
    atomic_bool has_stopped;
} test;

static struct probe *probe_of(struct wf_job *job)
{
    return ((struct probe_job *)job)->probe;
}

static void answer(struct wf_job *job, int code)
{
    probe_of(job)->answer = code;
    probe_of(job)->answers++;
}

static void run(struct wf_job *job)
{
    struct probe *probe = probe_of(job);
    probe->ran_on = pthread_self();
    probe->start_number = ++test.starts;
    while (!probe->may_end)
        wf_pause();
    probe->saw_cancel = job->is_cancelled;
    if (wf_job_begin_reply(job)) {
        answer(job, REPLIED);
        while (probe->holds_reply)
            wf_pause();
        wf_job_end_reply(job);
    }
    probe->has_ended = true;
}

static bool is_interrupted(struct wf_job *job)
{
    return probe_of(job)->is_interrupted;
}

static bool is_abandoned(struct wf_job *job)
{
    probe_of(job)->signal_checks++;
    return probe_of(job)->is_abandoned;
}

static void want_spare(void *wants_spare, bool is_wanted)
{
    *(atomic_bool *)wants_spare = is_wanted;
}

static struct probe *start_queue(unsigned at_once, uint64_t tick)
{
    struct wf_jobs_options options = {
        at_once, tick, is_interrupted, answer, want_spare, &test.wants_spare, is_abandoned,
    };
    struct wf_error error;
    test = (struct fixture){0};
    test.jobs = wf_jobs_new(&options, &error);
    assert_non_null(test.jobs);
    return test.probes;
}

static void submit(struct probe *probe, bool awaits_pass)
{
    struct probe_job *job = malloc(sizeof *job);
    if (!job)
        abort();
    *job = (struct probe_job){{.run = run, .awaits_pass = awaits_pass}, probe};
    wf_jobs_submit(test.jobs, &job->job);
}

static void *work(void *probe)
{
    submit(probe, false);
    return NULL;
}

/* Submits the probe from a thread of its own, and waits until it runs. */
static void occupy_worker(struct probe *probe)
{
    assert_int_equal(pthread_create(&probe->worker, NULL, work, probe), 0);
    probe->has_worker = true;
    WAIT_UNTIL(probe->start_number > 0);
}

static void interrupt(struct probe *probe, bool abandons)
{
    probe->is_abandoned = abandons;
    probe->is_interrupted = true;
    wf_jobs_notice_interrupt(test.jobs);
}

static void *stop(void *argument)
{
    wf_jobs_stop(test.jobs);
    test.has_stopped = true;
    return argument;
}

/* Every test ends here, and no job may ever have been answered twice. */
static int finish(void **state)
{
    (void)state;
    for (size_t i = 0; i < PROBES; i++) {
        test.probes[i].holds_reply = false;
        test.probes[i].may_end = true;
    }
    if (!test.has_stopped)
        stop(NULL);
    for (size_t i = 0; i < PROBES; i++)
        if (test.probes[i].has_worker)
            pthread_join(test.probes[i].worker, NULL);
    wf_jobs_free(test.jobs);
    for (size_t i = 0; i < PROBES; i++) {
        assert_in_range(test.probes[i].answers, test.probes[i].start_number > 0, 1);
        assert_int_equal(test.probes[i].has_ended, test.probes[i].start_number > 0);
    }
    return 0;
}

static void a_job_runs_on_the_worker_that_submits_it(void **state)
{
    (void)state;
    struct probe *probe = start_queue(2, NEVER);
    probe->may_end = true;
    submit(probe, false);
    assert_int_equal(probe->answer, REPLIED);
    assert_true(pthread_equal(probe->ran_on, pthread_self()));
    assert_int_equal(wf_jobs_busy_workers(test.jobs), 0);
}

static void further_jobs_wait_and_start_in_order(void **state)
{
    (void)state;
    struct probe *probes = start_queue(2, NEVER);
    occupy_worker(&probes[0]);
    occupy_worker(&probes[1]);
    for (size_t i = 2; i < 6; i++) {
        probes[i].may_end = true;
        submit(&probes[i], false);
    }
    assert_int_equal(test.starts, 2);
    assert_int_equal(wf_jobs_busy_workers(test.jobs), 2);

    probes[0].may_end = true;
    WAIT_UNTIL(probes[5].has_ended);
    for (size_t i = 2; i < 6; i++) {
        assert_int_equal(probes[i].start_number, i + 1);
        assert_true(pthread_equal(probes[i].ran_on, probes[0].worker));
    }
}

static void a_job_that_awaits_a_pass_takes_no_worker_and_no_slot(void **state)
{
    (void)state;
    struct probe *probes = start_queue(1, NEVER);
    for (size_t i = 0; i < 3; i++)
        submit(&probes[i], true);
    WAIT_UNTIL(test.starts == 3);
    assert_int_equal(wf_jobs_busy_workers(test.jobs), 0);

    probes[3].may_end = true;
    submit(&probes[3], false);
    assert_int_equal(probes[3].answer, REPLIED);
}

static void stalled_jobs_let_others_start_but_never_on_the_last_worker(void **state)
{
    (void)state;
    struct probe *probes = start_queue(1, WF_MILLISECOND);
    occupy_worker(&probes[0]);
    for (size_t i = 1; i < 3; i++) {
        probes[i].may_end = true;
        submit(&probes[i], false);
        WAIT_UNTIL(probes[i].has_ended);
        assert_false(pthread_equal(probes[i].ran_on, pthread_self()));
    }
    assert_int_equal(probes[0].answers, 0);
}

static void the_spare_worker_is_wanted_only_while_the_others_are_stuck(void **state)
{
    (void)state;
    struct probe *probes = start_queue(1, WF_MILLISECOND);
    occupy_worker(&probes[0]);
    WAIT_UNTIL(test.wants_spare);
    probes[0].may_end = true;
    WAIT_UNTIL(!test.wants_spare);
}

/* Returns the first probe that has to wait, however many ticks pass. */
static struct probe *stall_as_many_as_possible(void)
{
    struct probe *probes = start_queue(1, WF_MILLISECOND);
    occupy_worker(&probes[0]);
    for (size_t i = 1; i < PROBES; i++)
        submit(&probes[i], false);
    WAIT_UNTIL(test.starts > WF_MAX_STALLED_JOBS);
    return &probes[WF_MAX_STALLED_JOBS + 1];
}

static void the_number_of_stalled_jobs_is_limited(void **state)
{
    (void)state;
    struct probe *waiting = stall_as_many_as_possible();
    interrupt(waiting, false); /* Its signals are then checked once a tick. */
    WAIT_UNTIL(waiting->signal_checks > 10);
    assert_int_equal(test.starts, WF_MAX_STALLED_JOBS + 1);

    test.probes[1].may_end = true;
    WAIT_UNTIL(waiting->start_number > 0);
}

static void an_abandoned_job_that_waits_never_runs(void **state)
{
    (void)state;
    struct probe *waiting = stall_as_many_as_possible();
    interrupt(waiting, true);
    WAIT_UNTIL(waiting->answer == EINTR);
    for (size_t i = 0; i < PROBES; i++)
        test.probes[i].may_end = true;
    WAIT_UNTIL(test.probes[PROBES - 1].has_ended);
    assert_int_equal(waiting->start_number, 0);
}

static void a_stuck_job_survives_harmless_signals_but_not_a_later_fatal_one(void **state)
{
    (void)state;
    struct probe *probe = start_queue(1, WF_MILLISECOND);
    occupy_worker(probe);
    interrupt(probe, false);
    WAIT_UNTIL(probe->signal_checks > 3);
    assert_int_equal(probe->answers, 0);

    probe->is_abandoned = true; /* The kernel does not report a second signal. */
    WAIT_UNTIL(probe->answer == EINTR);
    probe->may_end = true;
    WAIT_UNTIL(probe->has_ended);
    assert_true(probe->saw_cancel);
}

static void an_early_signal_cancels_a_job_only_after_a_few_ticks(void **state)
{
    (void)state;
    struct probe *probe = start_queue(1, WF_TICK);
    probe->is_interrupted = true;
    probe->is_abandoned = true; /* wf_jobs_notice_interrupt came too soon */
    uint64_t start = wf_now();
    occupy_worker(probe);
    WAIT_UNTIL(probe->answer == EINTR);
    assert_true(wf_now() - start > 3 * WF_TICK);
}

static void a_quick_job_ignores_a_signal_unless_it_awaits_a_pass(void **state)
{
    (void)state;
    struct probe *probes = start_queue(1, NEVER);
    for (size_t i = 0; i < 2; i++) {
        probes[i].may_end = true;
        interrupt(&probes[i], true);
        submit(&probes[i], i == 1);
        WAIT_UNTIL(probes[i].has_ended);
    }
    assert_int_equal(probes[0].answer, REPLIED);
    assert_int_equal(probes[1].answer, EINTR);
}

static void stopping_fails_running_waiting_and_later_jobs(void **state)
{
    (void)state;
    struct probe *probes = start_queue(1, NEVER);
    occupy_worker(&probes[0]);
    submit(&probes[1], true);
    submit(&probes[2], false);
    stop(NULL);
    submit(&probes[3], false);
    for (size_t i = 0; i < 4; i++)
        assert_int_equal(probes[i].answer, ENOTCONN);
    assert_int_equal(probes[2].start_number + probes[3].start_number, 0);
    assert_int_equal(wf_jobs_busy_workers(test.jobs), 1);
}

static void stopping_waits_for_a_reply_that_is_being_sent(void **state)
{
    (void)state;
    struct probe *probes = start_queue(2, NEVER);
    probes[0].may_end = true;
    probes[0].holds_reply = true;
    occupy_worker(&probes[0]);
    occupy_worker(&probes[1]);
    WAIT_UNTIL(probes[0].answer == REPLIED);

    pthread_t stopper;
    assert_int_equal(pthread_create(&stopper, NULL, stop, NULL), 0);
    WAIT_UNTIL(probes[1].answer == ENOTCONN);
    for (int i = 0; i < 50; i++) /* A stop that did not wait would return meanwhile. */
        wf_pause();
    bool has_stopped_early = test.has_stopped;
    probes[0].holds_reply = false;
    pthread_join(stopper, NULL);
    assert_false(has_stopped_early);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, finish)
    const struct CMUnitTest tests[] = {
        TEST(a_job_runs_on_the_worker_that_submits_it),
        TEST(further_jobs_wait_and_start_in_order),
        TEST(a_job_that_awaits_a_pass_takes_no_worker_and_no_slot),
        TEST(stalled_jobs_let_others_start_but_never_on_the_last_worker),
        TEST(the_spare_worker_is_wanted_only_while_the_others_are_stuck),
        TEST(the_number_of_stalled_jobs_is_limited),
        TEST(an_abandoned_job_that_waits_never_runs),
        TEST(a_stuck_job_survives_harmless_signals_but_not_a_later_fatal_one),
        TEST(an_early_signal_cancels_a_job_only_after_a_few_ticks),
        TEST(a_quick_job_ignores_a_signal_unless_it_awaits_a_pass),
        TEST(stopping_fails_running_waiting_and_later_jobs),
        TEST(stopping_waits_for_a_reply_that_is_being_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
