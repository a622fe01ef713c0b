// One of fifty sessions takes a wrong turn in an inlined function. The program crashes of it much later.
#include <cstdio>
#include <cstring>
#include <memory>
#include <vector>

struct Codec {
	long rate;
	long sent;
};

struct Session {
	unsigned flags;
	Codec *codec;
};

static Codec plain{1, 0}, zip{3, 0};
static volatile long legacy_peers, zipped, work;

static inline Codec *pick_codec(unsigned flags)
{
	if (flags & 1) {
		zipped = zipped + 1;
		if (flags & 64) {                        // the wrong turn
			legacy_peers = legacy_peers + 1; // only once
			return nullptr;
		}
		return &zip;
	}
	return &plain;
}

__attribute__((noinline)) std::unique_ptr<Session> open_session(unsigned flags)
{
	auto session = std::make_unique<Session>();

	session->flags = flags;
	session->codec = pick_codec(flags);
	return session;
}

static inline void send_one(Codec *codec, long size)
{
	codec->sent += size * codec->rate; // the crash
}

static inline void flush(const Session &session)
{
	send_one(session.codec, session.flags + 10); // in flush
}

__attribute__((noinline)) void flush_all(const std::vector<std::unique_ptr<Session>> &sessions)
{
	for (const auto &session : sessions)
		flush(*session); // in flush_all
}

__attribute__((noinline)) void take_requests(int rounds)
{
	char line[64];

	for (int i = 0; i < rounds; i++)
		work = work + std::snprintf(line, sizeof(line), "%d", i) + (long)std::strlen(line);
}

int main()
{
	std::vector<std::unique_ptr<Session>> sessions;

	for (unsigned i = 1; i <= 50; i++) {
		sessions.push_back(open_session(i == 38 ? 65 : i % 2));
		take_requests(static_cast<int>(i % 7));
	}
	take_requests(2000);
	flush_all(sessions); // in main
	return plain.sent + zip.sent == 0;
}
