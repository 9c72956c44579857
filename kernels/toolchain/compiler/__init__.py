"""Compile and link with g++ and ninja, and explain what the compiler said."""
