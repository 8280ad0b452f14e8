// The simulated machine, as tests/support/sim.py describes it in GPU_SIM: "key=value;0.key=value;...".
#pragma once

#include <cstdio>
#include <cstdlib>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace sim {

inline std::vector<std::string> split(const std::string& text, char separator) {
    std::vector<std::string> parts;
    std::istringstream stream(text);
    for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
    return parts;
}

inline const std::string& text(const std::string& key) {
    static const auto settings = [] {
        const char* description = getenv("GPU_SIM");
        std::map<std::string, std::string> parsed;
        for (const auto& pair : split(description ? description : "", ';'))
            parsed[pair.substr(0, pair.find('='))] = pair.substr(pair.find('=') + 1);
        return parsed;
    }();
    static const std::string absent;
    const auto found = settings.find(key);
    return found == settings.end() ? absent : found->second;
}

inline double number(const std::string& key) { return atof(text(key).c_str()); }

// One physical GPU, by its place in the description.
struct Card {
    int slot = 0;
    int instance = 0;  // under MIG

    const std::string& text(const std::string& key) const { return sim::text(std::to_string(slot) + "." + key); }
    double number(const std::string& key) const { return atof(text(key).c_str()); }
    bool has(const std::string& key) const { return !text(key).empty(); }
    std::string mig_uuid(int instance) const { return "MIG-" + std::to_string(instance) + text("uuid").substr(5); }
};

inline std::vector<Card> cards_without(const std::string& flag) {
    std::vector<Card> cards;
    for (int slot = 0; slot < number("gpus"); slot++)
        if (!Card{slot}.number(flag)) cards.push_back({slot});
    return cards;
}

// What a mask leaves, in its order. It lists indexes or UUIDs, and a bad entry hides all after it.
inline std::vector<Card> masked(const std::vector<Card>& cards, const char* mask) {
    if (!mask) return cards;
    std::vector<Card> visible;
    for (const auto& entry : split(mask, ',')) {
        const size_t before = visible.size();
        for (size_t i = 0; i < cards.size() && visible.size() == before; i++) {
            const auto starts = [&](const std::string& uuid) { return entry.size() > 4 && uuid.rfind(entry, 0) == 0; };
            if (entry == std::to_string(i) || starts(cards[i].text("uuid")) || starts(cards[i].mig_uuid(0)))
                visible.push_back(cards[i]);
        }
        if (visible.size() == before) break;
    }
    return visible;
}

inline int put(const std::string& value, char* out, size_t room) {
    snprintf(out, room, "%s", value.c_str());
    return 0;
}

template <class Out, class Value>
int put(Value value, Out* out) {
    *out = (Out)value;
    return 0;
}

}  // namespace sim
