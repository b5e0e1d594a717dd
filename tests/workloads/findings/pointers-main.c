int count_pointers(void);

int main(void)
{
	return count_pointers() == 0;
}
