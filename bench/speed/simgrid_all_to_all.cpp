// An all-to-all in SimGrid's flow model: simgrid_all_to_all PLATFORM.xml BYTES. Prints the simulated seconds.
#include <simgrid/s4u.hpp>

#include <cstdio>
#include <string>
#include <vector>

namespace s4u = simgrid::s4u;

int main(int argc, char **argv) {
    s4u::Engine engine(&argc, argv); // takes its own --cfg options out of argv
    if (argc != 3) {
        std::fprintf(stderr, "usage: %s PLATFORM.xml BYTES\n", argv[0]);
        return 2;
    }
    engine.load_platform(argv[1]);
    const std::vector<s4u::Host *> hosts = engine.get_all_hosts();
    const uint64_t piece = std::stoull(argv[2]) / hosts.size();
    s4u::Actor::create("all-to-all", hosts[0], [&] {
        std::vector<s4u::CommPtr> transfers;
        for (s4u::Host *from : hosts)
            for (s4u::Host *to : hosts)
                if (from != to)
                    transfers.push_back(s4u::Comm::sendto_async(from, to, piece));
        for (const s4u::CommPtr &transfer : transfers)
            transfer->wait();
    });
    engine.run();
    std::printf("%.9f\n", s4u::Engine::get_clock());
}
