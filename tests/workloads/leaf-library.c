/* The library of many-workers. Its code refers to nothing, so it runs wherever it is mapped. */
void leaf_function(long rounds);

void leaf_function(long rounds)
{
	for (volatile long i = rounds; i > 0; i--)
		continue;
}
