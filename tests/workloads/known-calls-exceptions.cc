// The part of known-calls that needs C++.
#define TRACED extern "C" __attribute__((noinline))

static volatile int sink;

TRACED void thrower(int value)
{
	throw value;
}

TRACED void pass_on(int value)
{
	thrower(value);
	sink = value;
}

TRACED void after_catch(int value)
{
	sink = value;
}

TRACED void part_exceptions(int rounds)
{
	for (int i = 0; i < rounds; i++) {
		try {
			pass_on(i);
		} catch (int value) {
			after_catch(value);
		}
	}
}
