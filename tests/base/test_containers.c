// Lists, maps and the other containers.
#include "support/testing.h"

#include <string.h>

#include "base/list.h"
#include "base/map.h"

TEST(heap_pops_in_counting_sort_order) {
    constexpr int RANGE = 100;
    constexpr int PUSH_COUNT = 2000;
    int counts[RANGE] = {0};
    Heap heap = {0};
    uint64_t seed = 1;
    for (int i = 0; i < PUSH_COUNT; i++) {
        int value = (int)draw_random_integer(&seed, 0, RANGE - 1);
        counts[value]++;
        heap_push(ctx, &heap, value);
    }
    for (int value = RANGE - 1; value >= 0; value--)
        while (counts[value]--)
            assert_int_equal(heap_pop(&heap), value);
    assert_int_equal(heap.count, 0);
}

TEST(map_finds_only_inserted_keys) {
    Map map = {0};
    for (int i = 0; i < 5000; i += 2) {
        const char *key = format_string(ctx, "fusion.%d", i);
        map_put(ctx, &map, key, strlen(key), key);
    }
    for (int i = 0; i < 5000; i++) {
        const char *key = format_string(ctx, "fusion.%d", i), *found = map_get(&map, key, strlen(key));
        assert_string_equal(found ? found : "absent", i % 2 ? "absent" : key);
    }
}

TEST(reserve_preserves_items_and_avoids_reallocation) {
    IntList list = {0};
    PUSH(ctx, &list, 0);
    const int64_t *reserved_items = RESERVE(ctx, &list, 100);
    for (int i = 1; i < 100; i++)
        PUSH(ctx, &list, i);
    RESERVE(ctx, &list, 10);
    assert_ptr_equal(list.items, reserved_items);
    PUSH(ctx, &list, 100);
    for (int i = 0; i <= 100; i++)
        assert_int_equal(list.items[i], i);
}

TEST(allocations_are_zeroed_and_disjoint) {
    constexpr int ALLOCATION_COUNT = 300;
    unsigned char *allocations[ALLOCATION_COUNT];
    size_t sizes[ALLOCATION_COUNT];
    uint64_t seed = 2;
    for (int i = 0; i < ALLOCATION_COUNT; i++) {
        sizes[i] =
            (size_t)draw_random_integer(&seed, 1, 1 << draw_random_integer(&seed, 1, i % 50 ? 16 : 22));
        allocations[i] = allocate(ctx, sizes[i], 1);
        assert_int_equal(
            allocations[i][0] | allocations[i][sizes[i] - 1] | (uintptr_t)allocations[i] % sizeof(double), 0);
        memset(allocations[i], 1 + i % 255, sizes[i]);
    }
    for (int i = 0; i < ALLOCATION_COUNT; i++)
        assert_true(allocations[i][0] == 1 + i % 255 && allocations[i][sizes[i] - 1] == 1 + i % 255);
}

static void allocate_over_limit(Context *ctx, void *unused) {
    (void)unused;
    (void)allocate(ctx, SIZE_MAX / 2, 4);
}

TEST(allocation_over_limit_is_rejected) {
    assert_contains(expect_failure(ctx, allocate_over_limit, nullptr), "limit of 8 GiB");
}

int main() {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(heap_pops_in_counting_sort_order),
        cmocka_unit_test(map_finds_only_inserted_keys),
        cmocka_unit_test(reserve_preserves_items_and_avoids_reallocation),
        cmocka_unit_test(allocations_are_zeroed_and_disjoint),
        cmocka_unit_test(allocation_over_limit_is_rejected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
