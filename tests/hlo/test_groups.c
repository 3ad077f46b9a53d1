// Replica groups, in each form that HLO writes them in.
#include "support/testing.h"

#include <string.h>

#include "support/modules.h"

#define GLOBAL "all-reduce(x), to_apply=sum, channel_id=1, use_global_device_ids=true, replica_groups="
#define TWO_BY_TWO ", replica_count=2, num_partitions=2"

static const char *build_program(Context *ctx, const char *header, const char *collective) {
    return format_string(ctx, "HloModule m%s\n" SUM "ENTRY e { x = f32[8] parameter(0) y = %s }", header,
                         collective);
}

// Returns the resolved groups, and checks that they survive printing and reparsing.
static const char *resolve_device_groups(Context *ctx, const char *header, const char *collective) {
    const Module *module = parse_test_module(ctx, build_program(ctx, header, collective));
    const char *groups = format_group_list(ctx, module->entry->root->attributes->groups);
    const Module *reparsed = parse_test_module(ctx, print_module_to_string(ctx, module));
    assert_string_equal(format_group_list(ctx, reparsed->entry->root->attributes->groups), groups);
    return groups;
}

TEST(each_form_gives_the_groups_that_xla_documents) {
    static const char *const cases[][2] = {
        {"{{0,2},{3,1}}", "0,2|3,1"},
        {"[2,4]<=[8]", "0,1,2,3|4,5,6,7"},
        {"[2,4]<=[4,2]T(1,0)", "0,2,4,6|1,3,5,7"},
        {"[2,4]<=[2,2,2]T(1,2,0)", "0,4,1,5|2,6,3,7"},
        {"mesh['x'=4,'y'=2] {'x'}", "0,2,4,6|1,3,5,7"},
        {"mesh['x'=4,'y'=2] {'y','x'}", "0,2,4,6,1,3,5,7"},
        {"mesh[x=2,y=1,z=2] {y}", "0|1|2|3"},
        {"mesh['x'=8] {'x':(2)2}", "0,2|1,3|4,6|5,7"},
        {"mesh['x'=2,'y'=2], device_ids=(3,1,0,2) {'x'}", "3,0|1,2"},
        {"mesh['x'=4,'y'=2], device_ids=([2,4]T(1,0)) {'y'}", "0,4|1,5|2,6|3,7"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(resolve_device_groups(ctx, "", format_string(ctx, GLOBAL "%s", cases[i][0])),
                            cases[i][1]);
}

TEST(ids_are_replicas_partitions_or_devices_by_channel_and_flag) {
    assert_string_equal(resolve_device_groups(ctx, TWO_BY_TWO, "all-reduce(x), to_apply=sum"), "0,2|1,3");
    assert_string_equal(resolve_device_groups(ctx, TWO_BY_TWO, "all-to-all(x), replica_groups={{1,0}}"),
                        "2,0|3,1");
    assert_string_equal(resolve_device_groups(ctx, TWO_BY_TWO, "all-to-all(x), channel_id=1"), "0,1|2,3");
    assert_string_equal(
        resolve_device_groups(ctx, TWO_BY_TWO,
                              "all-reduce(x), to_apply=sum, channel_id=1, replica_groups={{0},{1}}"),
        "0,1|2,3");
    assert_string_equal(resolve_device_groups(ctx, TWO_BY_TWO, GLOBAL "{{0,3},{1,2}}"), "0,3|1,2");
    assert_string_equal(
        resolve_device_groups(ctx, TWO_BY_TWO, "collective-permute(x), source_target_pairs={{0,1}}"),
        "0,2|1,3");
}

TEST(ids_are_devices_with_only_replicas_or_only_partitions) {
    assert_string_equal(resolve_device_groups(ctx, ", num_partitions=4", "all-reduce(x), to_apply=sum"),
                        "0,1,2,3");
    assert_string_equal(
        resolve_device_groups(ctx, ", num_partitions=4",
                              "cross-replica-sum(x), to_apply=sum, replica_groups=[2,2]<=[4]"),
        "0,1|2,3");
}

TEST(undeclared_device_counts_are_inferred_from_groups) {
    const Module *pmap =
        parse_test_module(ctx, build_program(ctx, "", "all-to-all(x), replica_groups={{0,1,2,3}}"));
    assert_true(pmap->replicas == 4 && pmap->partitions == 1 && pmap->stage == STAGE_PER_DEVICE);
    const Module *spmd = parse_test_module(ctx, build_program(ctx, "", GLOBAL "[2,3]<=[6]"));
    assert_true(spmd->replicas == 1 && spmd->partitions == 6);
}

TEST(equal_groups_are_interned) {
    const Module *module =
        parse_test_module(ctx, build_program(ctx, "", GLOBAL "[2,2]<=[4] z = " GLOBAL "{{0,1},{2,3}}"));
    assert_ptr_equal(find_named_instruction(module, "y")->attributes->groups,
                     find_named_instruction(module, "z")->attributes->groups);
}

TEST(any_iota_is_printed_as_an_iota) {
    static const char *const orders[] = {"0,1,2", "0,2,1", "1,0,2", "1,2,0", "2,0,1", "2,1,0"};
    uint64_t seed = 1;
    for (int trial = 0; trial < 60; trial++) {
        int a = draw_random_integer(&seed, 2, 5), b = draw_random_integer(&seed, 1, 5),
            c = draw_random_integer(&seed, 1, 5);
        const char *collective =
            format_string(ctx, GLOBAL "[%d,%d]<=[%d,%d,%d]T(%s)", b * c, a, a, b, c, orders[trial % 6]);
        resolve_device_groups(ctx, "", collective);
        assert_contains(
            print_module_to_string(ctx, parse_test_module(ctx, build_program(ctx, "", collective))), "]<=[");
    }
}

TEST(invalid_groups_are_rejected) {
    static const char *const cases[][2] = {
        {GLOBAL "{{0,1},{2,4}}", "names id 4"},
        {GLOBAL "{{0,1},{1,2}}", "names id 1 twice"},
        {GLOBAL "{{0,1}}", "hold 2 of the module's 4"},
        {GLOBAL "{{0,1,2,3},{}}", "empty"},
        {GLOBAL "{{-1}}", "device id -1"},
        {GLOBAL "[3,2]<=[4]", "do not make 3 groups of 2"},
        {GLOBAL "[2,2]<=[2,2]T(0,0)", "each of their 2 axes once"},
        {GLOBAL "[1,4]<=[4294967296,4294967296]", "from 1 to 1048576 devices"},
        {GLOBAL "mesh['x'=4] {'y'}", "does not have"},
        {GLOBAL "mesh['x'=4] {'x','x'}", "overlap"},
        {GLOBAL "mesh['x'=4] {'x':(1)3}", "does not divide"},
        {"collective-permute(x), source_target_pairs={{0,1},{2,1}}", "names id 1 twice"},
        {"collective-permute(x), source_target_pairs={{0,1,2}}", "pairs"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++) {
        const char *text = build_program(ctx, ", num_partitions=4", cases[i][0]);
        assert_contains(expect_read_failure(ctx, text, strlen(text)), cases[i][1]);
    }
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_form_gives_the_groups_that_xla_documents),
        cmocka_unit_test(ids_are_replicas_partitions_or_devices_by_channel_and_flag),
        cmocka_unit_test(ids_are_devices_with_only_replicas_or_only_partitions),
        cmocka_unit_test(undeclared_device_counts_are_inferred_from_groups),
        cmocka_unit_test(equal_groups_are_interned),
        cmocka_unit_test(any_iota_is_printed_as_an_iota),
        cmocka_unit_test(invalid_groups_are_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
